"""This package has Read, Glob, Grep, Write, Edit and Bash, over one folder that the host gives."""

from greenroom.tools.workspace.workspace import Workspace

__all__ = ["Workspace"]
