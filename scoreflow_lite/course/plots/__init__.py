"""The lessons' figures: charts by matplotlib, text and tables as HTML, and diagrams from SVG files."""

# ruff: noqa: F401
from .comparisons import plot_budget, plot_pareto, plot_scores, plot_transfer
from .diagrams import plot_lora, plot_map, plot_operator_call, plot_own_loop, plot_policy_and_reference, plot_two_ways
from .experiments import plot_clip, plot_pushes, plot_stand_in, plot_step_sizes
from .learning import influence, loss_surface, plot_loss, plot_menu, plot_nf4_block, plot_policies, plot_shift_and_masks
from .loop import paired_gains, score_by_iteration, workflows_by_kind
from .names import workflow_name
from .sampling import plot_draw, plot_next_token, plot_tokens
from .scores import plot_bootstrap, plot_pairs, plot_ranking_noise, plot_score_matrix, plot_score_table
from .searches import (
    plot_blame,
    plot_published_searches,
    plot_ranks,
    plot_search_tree,
    plot_selection,
    plot_skips,
    plot_tree,
)
from .traces import plot_blocks, plot_runs, plot_trace, plot_workflow
