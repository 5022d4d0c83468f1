"""What a check has found, and its two printed forms."""

import json
from collections import defaultdict
from typing import NamedTuple

from netctl.admission import Findings
from netctl.base.text import printable
from netctl.cli.output import counted
from netctl.documents import Document, Fault

_MAX_NAME = 256


class Note(NamedTuple):
    """A finding, a warning or a skipped check. One about a whole file names no object."""

    file: str
    line: int
    kind: str
    namespace: str
    name: str
    field: str
    reason: str
    message: str

    def text(self, level: str) -> str:
        """Give it as one line that begins `file:line:`, which editors and CI systems link."""
        title = "/".join(filter(None, (self.kind, self.namespace, self.name)))
        parts = (f"{self.file}:{self.line}", level, title, self.field, self.message)
        return printable(
            ": ".join(filter(None, parts)) + (f" [{self.reason}]" if self.reason else "")
        )


class Report:
    """Only `findings` are failures."""

    def __init__(self, documents: list[Document], faults: list[Fault]) -> None:
        self.findings = [
            Note(f.file, f.line, "", "", "", "", "Unreadable", f.cause) for f in faults
        ]
        self.warnings: list[Note] = []
        self.skipped: list[Note] = []
        #: The documents that some rule has looked at.
        self.checked: set[Document] = set()
        self._total = len(documents)

    def find(self, document: Document, field: str, reason: str, message: str) -> None:
        """Record something that a cluster or a controller would refuse."""
        self.findings.append(_note(document, field, reason, message))

    def warn(self, document: Document, field: str, message: str) -> None:
        """Record something that would be accepted, but is probably not meant."""
        self.warnings.append(_note(document, field, "", message))

    def skip(self, document: Document, field: str, message: str) -> None:
        """Record a check that could not be made."""
        self.skipped.append(_note(document, field, "", message))

    def take(self, document: Document, found: Findings) -> None:
        """Record all that a validator has found."""
        for error in found.errors:
            self.find(document, error.field, error.reason.value, error.message)
        for record, texts in ((self.warn, found.warnings), (self.skip, found.skipped)):
            for text in texts:
                field, colon, message = text.partition(": ")
                located = colon and " " not in field
                record(document, field if located else "", message if located else text)

    def as_json(self) -> str:
        """Give every note, by file and line."""
        lists = {"findings": self.findings, "warnings": self.warnings, "skipped": self.skipped}
        notes = {key: [note._asdict() for note in _in_order(of)] for key, of in lists.items()}
        counts = {"checked": len(self.checked), "passedOver": self._total - len(self.checked)}
        return json.dumps(notes | counts, indent=2) + "\n"

    def as_text(self) -> str:
        """Give skipped checks, those with one cause as one line, then the rest, then the sums."""
        by_cause: dict[str, list[Note]] = defaultdict(list)
        for note in _in_order(self.skipped):
            by_cause[note.message].append(note)
        lines = [
            first.text("skipped") + (f" (and {len(others)} more like it)" if others else "")
            for first, *others in by_cause.values()
        ]
        lines += (note.text("warning") for note in _in_order(self.warnings))
        lines += (note.text("error") for note in _in_order(self.findings))
        sums = [counted(len(self.findings), "finding")]
        sums += [counted(len(self.warnings), "warning")] if self.warnings else []
        sums += [f"{counted(len(self.skipped), 'check')} skipped"] if self.skipped else []
        summary = f"Checked {counted(len(self.checked), 'object')}: {', '.join(sums)}."
        if others_count := self._total - len(self.checked):
            summary += f" Passed over {counted(others_count, 'other object')}."
        return "\n".join([*lines, summary, ""])


def names_of(document: Document) -> tuple[str, str]:
    """Give the namespace and the name, each empty unless the document has text for it."""
    metadata = document.obj.get("metadata")
    namespace, name = (
        value if isinstance(metadata, dict) and isinstance(value := metadata.get(key), str) else ""
        for key in ("namespace", "name")
    )
    return namespace[:_MAX_NAME], name[:_MAX_NAME]


def _note(document: Document, field: str, reason: str, message: str) -> Note:
    place, kind = (document.file, document.line_of(field)), document.obj["kind"][:_MAX_NAME]
    return Note(*place, kind, *names_of(document), field, reason, message)


def _in_order(notes: list[Note]) -> list[Note]:
    return sorted(dict.fromkeys(notes), key=lambda note: (note.file, note.line))
