"""`hml unordered`: learns dynamics from snapshots that have no order."""

from hybrid_model_learning.cli.terminal import show, warn
from hybrid_model_learning.pipeline.snapshots import learn_table
from hybrid_model_learning.report.snapshots import about_time
from hybrid_model_learning.settings.unordered import UnorderedSettings


def run(settings: UnorderedSettings) -> None:
    names, result = learn_table(settings)
    warn(*result.warnings)
    if result.dynamics_found:
        width = max(map(len, names))
        show(f"A, by {result.method}:")
        for name, row in zip(names, result.A, strict=True):
            show(f"  {name:<{width}} " + " ".join(f"{value:>11.5g}" for value in row))
        show(f"noise variance: {result.noise_variance:.4g}", *about_time(result))
    else:
        show("no dynamics found")
    show(f"report: {settings.out / 'report.html'}")
