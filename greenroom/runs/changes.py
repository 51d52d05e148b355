"""This is the old place of `ChangeNotifier`."""

from greenroom.base.changes import ChangeNotifier

Changes = ChangeNotifier
