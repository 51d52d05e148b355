"""A project folder, and an agent in it that makes whichever call a test asks for."""

import json

from greenroom import Runtime, Workspace
from greenroom.testing import ScriptedModel, call


def obey(request):
    """Make the call that the prompt spells out, and answer with its result."""
    last = request.messages[-1]
    if last.role == "tool":
        return last.text
    name, arguments = json.loads(last.text)
    if name == "tools":
        return " ".join(each.name for each in request.tools)
    return request.messages[0].text if name == "prompt" else call(name, **arguments)


class Folder:
    def __init__(self, root):
        self.root = root
        self.options = {}
        self.host()
        self.agent("")

    def put(self, name, text=""):
        file = self.root / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
        return file

    def agent(self, front_matter, name="agent"):
        return self.put(
            f".claude/agents/{name}.md", f"---\nname: {name}\n{front_matter}\n---\nHelp."
        )

    def settings(self, name="settings.json", **keys):
        return self.put(f".claude/{name}", json.dumps(keys))

    def skill(self, name, front_matter="description: Helps", body="Do it.", at=".claude/skills"):
        return self.put(f"{at}/{name}/SKILL.md", f"---\n{front_matter}\n---\n{body}")

    def host(self, allow=("Write", "Edit", "Bash"), **options):
        self.workspace = Workspace(self.root, allow=allow, **options)

    def runtime(self):
        options = {"workspace": self.workspace, "agents": self.root / ".claude/agents"}
        return Runtime(model=ScriptedModel(obey), **options | self.options)

    async def use(self, tool, /, **arguments):
        """Return the call's result, or "asks" if it waits for a person."""
        async with self.runtime() as rt:
            result = await rt.run("agent", asking(tool, **arguments))
        return "asks" if result.status == "waiting" else result.unwrap()

    async def tools(self):
        return (await self.use("tools")).split()


def asking(tool, /, **arguments):
    return json.dumps([tool, arguments])
