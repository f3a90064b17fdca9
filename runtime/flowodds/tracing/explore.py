"""Walk the paths through a workflow and merge them into one trace."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from flowodds.tracing.path import Bound, Crash, Log, Path
from flowodds.tracing.record import TASK, Failure, Hazard, Result, Trace
from flowodds.tracing.values import SCALARS, Message, Text, Unknown, sources_of

# Once both sides of every branch have been seen, further combinations are only tried up to FEW_PATHS.
FEW_PATHS = 4
MAX_PATHS = 16
_MAX_PATHS_TO_PROVE = 64
# These do not depend on the size or order of anything that the tracer approximates.
_STATIC_DEFECTS = frozenset(
    {"undefined-name", "undefined-operator", "undefined-prompt", "wrong-key", "syntax-error"}
)


class _Walk(NamedTuple):
    path: Path
    ending: Result | Failure | None  # None: cut short by a bound
    odds: float


def explore(dialect: str, run: Callable[[Path], Any]) -> Trace:
    """Call `run` once per path. It builds its values afresh each time, and returns the answer."""
    log = Log()
    walks: list[_Walk] = []
    seen: set[tuple[Any, bool]] = set()
    # Each waiting path: its odds, the side that sets it apart, and all the sides it is forced to take.
    waiting: list[tuple[float, tuple[Any, bool], dict[Any, bool]]] = []
    forced: dict[Any, bool] = {}
    while True:
        walks.append(walk := _walk(log, forced, run))
        if walk.ending is None or not walk.path.choices:
            break
        taken: dict[Any, bool] = {}
        odds = 1.0
        for site, (side, side_odds) in walk.path.choices.items():
            seen.add((site, side))
            if site not in forced and len(taken) < 4 * MAX_PATHS:
                waiting.append((odds * (1 - side_odds), (site, not side), {**taken, site: not side}))
            taken[site] = side
            odds *= side_odds
        if not waiting or len(walks) == MAX_PATHS:
            break
        best = max(range(len(waiting)), key=lambda i: (waiting[i][1] not in seen, waiting[i][0]))
        if waiting[best][1] in seen and len(walks) >= FEW_PATHS:
            break
        forced = waiting.pop(best)[2]
    if waiting and walks[-1].ending is not None:
        walks += [_walk(log, sides, run)._replace(odds=0.0) for sides in _extreme_choices(log, walks)]
    doomed = all(map(_always_fails, walks)) and (not walks[0].path.choices or _fails_on_every_path(run))
    return _merge(dialect, log, walks, doomed=doomed)


def _fails_on_every_path(run: Callable[[Path], Any]) -> bool:
    """Try all combinations, with a site free to go another way on each visit. False if there are too many."""
    log = Log()
    waiting: list[dict[Any, bool]] = [{}]
    for _ in range(_MAX_PATHS_TO_PROVE):
        forced = waiting.pop()
        walk = _walk(log, forced, run, each_visit=True)
        if not _always_fails(walk) or len(walk.path.choices) > _MAX_PATHS_TO_PROVE:
            return False
        sides = [(site, side) for site, (side, _) in walk.path.choices.items()]
        waiting += [
            {**dict(sides[:i]), site: not side} for i, (site, side) in enumerate(sides) if site not in forced
        ]
        if not waiting:
            return True
    return False


def _walk(
    log: Log, forced: dict[Any, bool], run: Callable[[Path], Any], *, each_visit: bool = False
) -> _Walk:
    path = Path(log, forced, each_visit=each_visit)
    ending: Result | Failure | None = None
    try:
        ending = _describe_answer(path, run(path))
    except Crash as crash:
        sure = crash.sure and not path.opaque and (not path.guessed or crash.code in _STATIC_DEFECTS)
        sure &= crash.lazy_site is None
        ending = Failure(crash.code, crash.message, path.line, path.part, certain=sure)
    except (Bound, RecursionError) as bound:
        log.hazards["cut-short", None] = cut_short(bound, path.line)
    except Exception as error:  # a gap in the tracer must cost one candidate its trace, not a whole batch
        message = f"the tracer failed here with {type(error).__name__}; please report this"
        log.hazards["cut-short", None] = Hazard("cut-short", message, path.line)
    path.close()
    log.steps = path.steps
    odds = 1.0
    for _, side_odds in path.choices.values():
        odds *= side_odds
    return _Walk(path, ending, max(odds, 1e-12))


def cut_short(bound: Exception, line: int | None) -> Hazard:
    limit = str(bound) if isinstance(bound, Bound) else "nesting"
    return Hazard("cut-short", f"tracing stopped at its limit of {limit}", line)


def _cost(log: Log, path: Path, end: int) -> int:
    total = 0
    for index in path.visited:
        total += log.calls[index].llm_calls[end]
    return total


def _extreme_choices(log: Log, walks: list[_Walk]) -> list[dict[Any, bool]]:
    """Combine the turns that each added calls, and those that each saved some, to find the true range."""
    usual = _cost(log, walks[0].path, 1)
    combined: dict[bool, dict[Any, bool]] = {True: {}, False: {}}
    for walk in walks[1:]:
        cost = _cost(log, walk.path, 1)
        if cost != usual and isinstance(walk.ending, Result):
            site, side = next(reversed(walk.path.forced.items()))
            combined[cost > usual].setdefault(site, side)
    return [sides for sides in combined.values() if len(sides) > 1]


def _describe_answer(path: Path, answer: Any) -> Result:
    edits: tuple[str, ...] = ()
    text = ""
    sources = sources_of(path, answer)
    if type(answer) is Text:
        form = "constant" if not sources else "text" if answer.composed else "reply"
        form = "task" if sources == (TASK,) else form
        edits, text = answer.edits, answer.template
    elif type(answer) is Unknown:
        form, edits = "unknown", answer.edits
    elif answer is None:
        form = "none"
    elif type(answer) in SCALARS:
        form, text = "constant", answer if type(answer) is str else ""
    elif isinstance(answer, list | tuple):
        form = "nested" if type(answer) is Message else "list"
    else:
        form = "mapping" if isinstance(answer, dict) else "object"
    return Result(form, sources, edits, text[:200], path.line)


def _merge(dialect: str, log: Log, walks: list[_Walk], *, doomed: bool) -> Trace:
    trace = Trace(dialect, log.calls, [], [], [*log.hazards.values()])
    trace.steering, trace.paths, trace.steps = frozenset(log.steering), len(walks), log.steps
    first, ending, _ = walks[0]
    if len(walks) == 1 and type(ending) is Result and not doomed:  # most workflows have nothing to merge
        trace.results, trace.llm_calls = [ending], (_cost(log, first, 0), _cost(log, first, 1))
        return trace
    if len(walks) > 1:
        total = sum([walk.odds for walk in walks])
        for call in log.calls:
            call.odds = 0.0
        for path, _, odds in walks:
            for index in path.visited:
                log.calls[index].odds += odds / total
    endings: dict[Result | Failure, float] = {}
    for _, ending, odds in walks:
        if ending is not None:
            endings[ending] = endings.get(ending, 0.0) + odds
    total = sum(endings.values())
    for ending, odds in endings.items():
        if isinstance(ending, Failure):
            trace.failures.append(ending._replace(odds=odds / total, certain=doomed))
        elif ending.form == "none" and doomed:
            trace.failures.append(
                Failure("no-return", "nothing is returned", ending.line, "code", odds / total, True)
            )
        else:
            trace.results.append(ending._replace(odds=odds / total))
    finished = [walk.path for walk in walks if isinstance(walk.ending, Result)] or [w.path for w in walks]
    trace.llm_calls = (
        min(_cost(log, p, 0) for p in finished),
        max(_cost(log, walk.path, 1) for walk in walks),
    )
    return trace


def _always_fails(walk: _Walk) -> bool:
    if isinstance(walk.ending, Failure):
        return walk.ending.certain
    return walk.ending is not None and walk.ending.form == "none" and not walk.path.guessed
