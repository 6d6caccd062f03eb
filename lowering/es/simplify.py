"""The identities of algebra, of casts and of views."""

from milliner.lowering.es import algebra, casts, views
from milliner.lowering.framework.passes import rule_pass

rule_pass(
    "es-simplify",
    "Merge chains of views and casts, and drop the es ops that change nothing.",
    *views.RULES,
    *casts.RULES,
    *algebra.RULES,
)
