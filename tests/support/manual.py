"""Takes the commands and scripts out of the manual's pages, as a reader would."""

import re

from jobs import ROOT, Job

BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.M | re.S)


class Page:
    def __init__(self, name):
        self.text = (ROOT / name).read_text()

    def section(self, heading):
        return self.text.split(f"\n## {heading}\n")[1].split("\n## ")[0]

    def commands(self, heading=None):
        text = self.section(heading) if heading else self.text
        return [code for kind, code in BLOCK.findall(text) if kind == "sh"]

    def save_scripts(self, folder):
        """Each has the name that the line before it ends with."""
        for block in BLOCK.finditer(self.text):
            if block[1] == "python":
                name = re.search(r"`(\w+\.py)`:\s*$", self.text[: block.start()])[1]
                (folder / name).write_text(block[2])


def shell(commands, folder, env=None):
    """Returns the output. Every command must succeed."""
    job = Job(["bash", "-e", "-c", commands], env, folder)
    job.process.wait(600)  # These are several jobs.
    return job.expect(0).output
