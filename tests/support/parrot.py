"""The agent file of a small program, for testing the harness's side without a third party's."""

import json
from pathlib import Path

RUN = ["python", "-I", "-S", "{{ home }}/parrot.py"]


def parrot_file(folder, *flags, **keys):
    source = Path(__file__).with_name("parrot_program.py").read_text()
    keys = {
        "first_turn": [*RUN, *flags],
        "next_turn": [*RUN, *flags, "--resume"],
        "env.GATEWAY": "{{ gateway }}",
        'files."parrot.py"': "{% raw %}" + source + "{% endraw %}",
        **keys,
    }
    path = folder / "parrot.toml"
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value))
    return str(path)
