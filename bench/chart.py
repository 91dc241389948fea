"""The chart of `scripts/bench`: each server's seconds in each scenario."""

import pygal  # type: ignore[import-untyped]

from bench.results import Results

MARGINS_PX = 130
BAR_PX = 22
STYLE = pygal.style.Style(
    background="white",
    plot_background="white",
    colors=("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#999999"),  # Colour-blind readers can tell these apart.
    font_family="sans-serif",
    label_font_size=13,
    major_label_font_size=13,
    value_font_size=12,
    opacity=1,
)


def svg(results: Results) -> str:
    names = list(reversed(results.scenarios))  # Bars are drawn from the bottom up.
    chart = pygal.HorizontalBar(
        title=f"{results.model}: seconds for each scenario, less is better",
        x_labels=names,
        height=MARGINS_PX + BAR_PX * len(names) * len(results.commands),
        style=STYLE,
        legend_at_bottom=True,
        truncate_legend=-1,
        print_values=True,
        print_values_position="top",
        formatter="{:.1f}".format,
        js=[],  # The default is a script from the web.
    )
    for server, label in enumerate(results.commands):
        chart.add(label, [results.seconds(name, server) for name in names])
    return str(chart.render(is_unicode=True))
