"""What `apply` did or would do, as text and as Markdown. Both are made from the API's answer."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from controlplane.engine.report import counted, depending
from controlplane.management.tables import printable
from controlplane.records.changes import change_in_words, new_value_in_words

Answer = Mapping[str, Any]
# For each of a comment's five blocks. GitHub takes 65,536 characters in all.
BLOCK_CHARACTERS = 12_000
SIGNS = {"created": "+", "updated": "~", "pruned": "-"}
PLANNED = {"created": "to create", "updated": "to update", "pruned": "to delete"}


def field_lines(entry: Answer) -> Iterator[str]:
    for name, change in entry.get("changes", {}).items():
        created = entry["outcome"] == "created" and isinstance(change, Mapping)
        yield printable(f"{name}: {new_value_in_words(change['after']) if created else change_in_words(change)}")


def to_confirm(answer: Answer) -> list[str]:
    """A server of an earlier release does not say."""
    return list((answer.get("summary") or {}).get("to_confirm", ()))


def summary_lines(answer: Answer) -> Iterator[str]:
    """Only our own words and numbers. A server of an earlier release sends no summary."""
    if not (summary := answer.get("summary")):
        return
    if to_confirm(answer):
        yield "Needs confirming: the real apply is refused without --yes."
    if summary["losses"]:
        users = f" {depending(summary['workloads']).capitalize()} on that, as of the last scan."
        yield f"Losses: it would {', '.join(summary['losses'])}.{users if summary['workloads'] else ''}"
    if summary["others"]:
        yield f"{'Other changes' if summary['losses'] else 'Changes'}: it would {', '.join(summary['others'])}."
    if summary["problems"]:
        yield f"Problems: {summary['problems']:,}, each marked with ! below."
    if summary["unknown"]:
        yield f"Not known: the effect on {counted(len(summary['unknown']), 'cluster')} that could not be looked at."
    if summary.get("hidden"):
        yield "Not known: the effect on the clusters, which this user may not see."


def markdown(answer: Answer, *, dry_run: bool) -> str:
    """Whatever a user or a cluster wrote is inside a code block, where no link, mention or quick action works."""
    records = answer["records"]
    outcomes = Counter(entry["outcome"] for entry in records)
    counts = [f"{count:,} {PLANNED.get(one, one) if dry_run else one}" for one, count in outcomes.items()]
    parts = [f"### Pullplane {'plan' if dry_run else 'result'}", f"Records: {', '.join(counts)}."]
    parts += [re.sub("^([^:]+:)", r"**\1**", line) for line in summary_lines(answer)]
    if dry_run and not answer.get("changed", True):
        partial = answer["summary"]["unknown"] or answer["summary"].get("hidden")
        parts.append("No change was found elsewhere." if partial else "Nothing would change.")
    changes = [line for entry in records if entry["outcome"] in SIGNS for line in _record_lines(entry)]
    warnings = [f"{entry['kind']} {entry['name']}: {one}" for entry in records for one in entry["warnings"]]
    lost = (answer.get("summary") or {}).get("lost", [])
    for title, lines in (
        ("To confirm", to_confirm(answer)),
        ("Records", changes),
        ("Warnings", warnings),
        ("Losses", lost),
        ("Waited for", answer.get("waited")),
    ):
        parts += [f"#### {title}", code_block(lines, "diff" if title == "Records" else "text")] if lines else []
    if answer["plan"]:
        parts += ["<details><summary>Each cluster</summary>", code_block(answer["plan"]["lines"]), "</details>"]
    return "\n\n".join(parts)


def _record_lines(entry: Answer) -> Iterable[str]:
    return [
        f"{SIGNS[entry['outcome']]} {entry['kind']} {entry['name']}",
        *(f"    {line}" for line in field_lines(entry)),
    ]


def code_block(lines: Sequence[str], language: str = "text") -> str:
    shown, room = [], BLOCK_CHARACTERS
    for line in lines:
        # GitLab finds the end of a block by three backticks, however long its fence is.
        line = re.sub("``+", lambda run: " ".join(run[0]), printable(line))[:2000]
        if (room := room - len(line) - 1) < 0:
            break
        shown.append(line)
    more = [f"... and {len(lines) - len(shown):,} more lines. `-o json` has them all."] * (len(shown) < len(lines))
    return "\n".join([f"```{language}", *shown, *more, "```"])
