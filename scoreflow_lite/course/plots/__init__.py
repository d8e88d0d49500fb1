"""The lessons' figures."""

from .blocks import plot_blocks, plot_ranks, plot_skips
from .comparisons import plot_budget, plot_pareto, plot_scores, plot_transfer
from .experiments import plot_clip, plot_pushes, plot_stand_in, plot_step_sizes
from .learning import influence, loss_surface, plot_loss
from .loop import opening, paired_gains, score_by_iteration, workflows_by_kind
from .map import plot_map
from .names import workflow_name
from .operators import plot_operator_call, plot_runs
from .pairs import plot_pairs
from .policy import plot_menu, plot_policies, plot_policy_and_reference, plot_shift_and_masks
from .rivals import plot_published_searches, plot_two_ways
from .sampling import plot_draw, plot_next_token, plot_tokens
from .scores import plot_bootstrap, plot_ranking_noise, plot_score_matrix, plot_score_table
from .searches import plot_blame, plot_search_tree, plot_selection, plot_tree
from .training_ideas import plot_lora, plot_nf4_block, plot_own_loop
from .workflows import plot_trace, plot_workflow

__all__ = [
    "influence",
    "loss_surface",
    "opening",
    "paired_gains",
    "plot_blame",
    "plot_blocks",
    "plot_bootstrap",
    "plot_budget",
    "plot_clip",
    "plot_draw",
    "plot_lora",
    "plot_loss",
    "plot_map",
    "plot_menu",
    "plot_next_token",
    "plot_nf4_block",
    "plot_operator_call",
    "plot_own_loop",
    "plot_pairs",
    "plot_pareto",
    "plot_policies",
    "plot_policy_and_reference",
    "plot_published_searches",
    "plot_pushes",
    "plot_ranking_noise",
    "plot_ranks",
    "plot_runs",
    "plot_score_matrix",
    "plot_score_table",
    "plot_scores",
    "plot_search_tree",
    "plot_selection",
    "plot_shift_and_masks",
    "plot_skips",
    "plot_stand_in",
    "plot_step_sizes",
    "plot_tokens",
    "plot_trace",
    "plot_transfer",
    "plot_tree",
    "plot_two_ways",
    "plot_workflow",
    "score_by_iteration",
    "workflow_name",
    "workflows_by_kind",
]
