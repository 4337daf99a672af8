from sciproctor.core.errors import SandboxUnavailable
from sciproctor.sandbox.supervised import SupervisedSandbox


class DockerSandbox(SupervisedSandbox):
    name = "docker"

    @classmethod
    def probe(cls) -> None:
        raise SandboxUnavailable("docker is not written yet")
