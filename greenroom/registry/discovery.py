"""Where people keep their agents."""

from pathlib import Path

PRODUCT_FOLDERS = (".greenroom", ".jido_code", ".claude")
# The second is where Claude Code installs them: marketplace, plugin, version.
_PLUGIN_LAYOUTS = ("plugins/*/agents", "plugins/cache/*/*/*/agents")


def agent_folders(project: Path, home: Path) -> list[Path]:
    """Nearest first: the project and its parents in the same repository, the user, then plugins."""
    bases = [*_up_to_repository(project.resolve()), home.resolve()]
    products = [base / name for base in bases for name in PRODUCT_FOLDERS]
    folders = [product / "agents" for product in products]
    for product in products:
        for layout in _PLUGIN_LAYOUTS:
            folders += sorted(product.glob(layout), key=lambda folder: -folder.stat().st_mtime)
    return [folder for folder in dict.fromkeys(folders) if folder.is_dir()]


def _up_to_repository(project: Path) -> list[Path]:
    """Outside a repository the parents may be anyone's, as /tmp is, so they are left out."""
    chain = [project, *project.parents]
    for count, folder in enumerate(chain, 1):
        if (folder / ".git").exists():
            return chain[:count]
    return [project]
