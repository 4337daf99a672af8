from sciproctor.core.errors import SandboxUnavailable
from sciproctor.sandbox.supervised import SupervisedSandbox


class ApptainerSandbox(SupervisedSandbox):
    name = "apptainer"

    @classmethod
    def probe(cls) -> None:
        raise SandboxUnavailable("apptainer is not written yet")
