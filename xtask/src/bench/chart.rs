//! Bar charts of the figures that several contenders have.

use super::figures::{OURS, Summary, float, number};

const COLUMNS: usize = 2;
const PANEL_WIDTH: usize = 440;
const LABEL_WIDTH: usize = 140;
const LONGEST_BAR: f64 = 200.0;
const ROW: usize = 22;

/// One panel for each such figure, with the median as a bar and the range as a line over it.
pub fn draw(title: &str, figures: &[Summary]) -> Option<String> {
    let panels = panels(figures);
    let (mut body, mut top) = (Vec::new(), 2 * ROW);
    for row in panels.chunks(COLUMNS) {
        for (column, bars) in row.iter().enumerate() {
            let left = 16 + column * PANEL_WIDTH;
            body.push(format!("<g transform=\"translate({left} {top})\">\n{}</g>\n", panel(bars)));
        }
        top += (row.iter().map(Vec::len).max().unwrap_or_default() + 2) * ROW;
    }
    let (width, title, body) = (16 + COLUMNS * PANEL_WIDTH, escape(title), body.concat());
    (!panels.is_empty()).then(|| {
        format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{top}\" \
             viewBox=\"0 0 {width} {top}\" font-family=\"sans-serif\" font-size=\"13\">\n\
             <title>{title}</title>\n<rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
             <text x=\"16\" y=\"26\" font-size=\"16\">{title}: less is better</text>\n{body}</svg>\n"
        )
    })
}

/// A figure named `whole / part` only breaks another down, and is left out.
fn panels(figures: &[Summary]) -> Vec<Vec<&Summary>> {
    let mut panels: Vec<Vec<&Summary>> = Vec::new();
    for figure in figures.iter().filter(|it| it.contender.is_some() && !it.name.contains(" / ")) {
        match panels.iter_mut().find(|panel| panel[0].name == figure.name) {
            Some(panel) => panel.push(figure),
            None => panels.push(vec![figure]),
        }
    }
    panels.retain(|panel| panel.len() > 1);
    panels
}

fn panel(bars: &[&Summary]) -> String {
    let most = bars.iter().map(|bar| bar.most).fold(f64::MIN_POSITIVE, f64::max);
    let length = |value: f64| value.max(0.0) / most * LONGEST_BAR;
    let mut shapes =
        vec![format!("<text y=\"16\" font-weight=\"bold\">{}</text>\n", escape(&bars[0].name))];
    for (index, bar) in bars.iter().enumerate() {
        let contender = bar.contender.as_deref().unwrap_or_default();
        let colour = if contender == OURS { "#0969da" } else { "#afb8c1" };
        let [from, to] = [bar.least, bar.most].map(|value| float(LABEL_WIDTH) + length(value));
        let (top, value) = ((index + 1) * ROW + 2, format!("{} {}", number(bar.median), bar.unit));
        shapes.push(format!(
            "<g transform=\"translate(0 {top})\"><text y=\"13\">{}</text>\
             <rect x=\"{LABEL_WIDTH}\" width=\"{:.1}\" height=\"16\" fill=\"{colour}\"/>\
             <path d=\"M{from:.1} 8H{to:.1}\" stroke=\"black\"/><text x=\"{:.1}\" y=\"13\">{}</text></g>\n",
            escape(contender),
            length(bar.median),
            to + 6.0,
            escape(value.trim_end()),
        ));
    }
    shapes.concat()
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

#[cfg(test)]
mod tests {
    use super::super::figures::{Figure, summarize};
    use super::*;

    fn chart(figures: &[(&str, &str, f64)]) -> Option<String> {
        let figure = |(name, contender, value): &(&str, &str, f64)| Figure {
            contender: Some((*contender).to_owned()),
            ..Figure::new(name, *value, "s")
        };
        draw("test", &summarize(&[figures.iter().map(figure).collect()]).unwrap())
    }

    #[test]
    fn bars_are_in_proportion_and_a_lone_figure_is_no_chart() {
        let svg =
            chart(&[("time", OURS, 1.0), ("cpu", OURS, 7.0), ("time", "<kro>", 4.0)]).unwrap();
        assert!(svg.contains(r#"width="50.0""#) && svg.contains(r#"width="200.0""#), "{svg}");
        assert!(svg.contains("&lt;kro&gt;") && !svg.contains("cpu"), "{svg}");
        assert_eq!(chart(&[("cpu", OURS, 7.0)]), None);
    }
}
