"""Validated likelihood ratios from counts of events and words in speech.

Each command has a function of the same name here, which returns what `--json` prints.
"""

from clicklr.schemas.errors import ClicklrError, DamageError, InputError, Problem, RefusalError
lazy from clicklr.flows.serve import serve
lazy from clicklr.services.casework.compare import compare
lazy from clicklr.services.casework.replay import replay
lazy from clicklr.services.casework.score import score
lazy from clicklr.services.inbox.tick import tick
lazy from clicklr.services.integrity import acknowledge
lazy from clicklr.services.population.corrections import reinstate, rename, revert
lazy from clicklr.services.population.ingest import ingest
lazy from clicklr.services.population.read import read_population
lazy from clicklr.services.population.validate import validate
lazy from clicklr.services.population.withdraw import withdraw
lazy from clicklr.services.runs.cross_validate import cross_validate
lazy from clicklr.services.runs.diff import diff
lazy from clicklr.services.runs.export import export
lazy from clicklr.services.runs.promote import promote
lazy from clicklr.services.runs.recalibrate import recalibrate
lazy from clicklr.services.runs.report import report
lazy from clicklr.services.status import history, list_runs, status, verify
lazy from clicklr.services.tools.agreement import agreement
lazy from clicklr.services.tools.audit import audit
lazy from clicklr.services.tools.calculator import lr
lazy from clicklr.services.tools.convert import convert
lazy from clicklr.services.tools.count import count
lazy from clicklr.services.tools.demo import demo
lazy from clicklr.services.tools.evaluate import evaluate
lazy from clicklr.services.tools.interval import compute_interval_probability as interval
lazy from clicklr.services.tools.simulate import simulate
lazy from clicklr.services.tools.tiers import list_tiers

__all__ = [
    "ClicklrError",
    "DamageError",
    "InputError",
    "Problem",
    "RefusalError",
    "acknowledge",
    "agreement",
    "audit",
    "compare",
    "convert",
    "count",
    "cross_validate",
    "demo",
    "diff",
    "evaluate",
    "export",
    "history",
    "ingest",
    "interval",
    "list_runs",
    "list_tiers",
    "lr",
    "promote",
    "read_population",
    "recalibrate",
    "reinstate",
    "rename",
    "replay",
    "report",
    "revert",
    "score",
    "serve",
    "simulate",
    "status",
    "tick",
    "validate",
    "verify",
    "withdraw",
]
