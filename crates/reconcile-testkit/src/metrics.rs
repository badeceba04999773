//! Reads the Prometheus text format.

use std::fmt;

/// One scrape. It displays as the text that was scraped.
#[derive(Clone, Debug)]
pub struct Metrics {
    text: String,
}

impl Metrics {
    /// Wraps the body of a scrape.
    pub fn parse(text: &str) -> Self {
        Self { text: text.to_owned() }
    }

    /// The sum of the series called `name` that carry all of `labels`, or `None` if there is none.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let wanted: Vec<_> = labels.iter().map(|(key, value)| pair(key, value)).collect();
        self.text
            .lines()
            .filter_map(|line| {
                let rest = line.strip_prefix(name)?;
                let (labels, sample) = match rest.strip_prefix('{') {
                    Some(rest) => rest.rsplit_once('}')?,
                    None => ("", rest.strip_prefix(' ')?),
                };
                let labels = format!(",{labels}");
                wanted.iter().all(|pair| labels.contains(pair)).then_some(())?;
                sample.split_whitespace().next()?.parse::<f64>().ok()
            })
            .reduce(|sum, value| sum + value)
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn pair(key: &str, value: &str) -> String {
    let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
    format!(",{key}=\"{value}\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_only_the_series_asked_for() {
        let metrics = Metrics::parse(
            "# HELP writes 9\nwrites{kind=\"A\",subkind=\"B\"} 1\nwrites{kind=\"B\"} 2 170000\n\
             writes{kind=\"a \\\"}\"} 4\nwrites_total 8\n",
        );
        assert_eq!(metrics.sum("writes", &[]), Some(7.0));
        assert_eq!(metrics.sum("writes", &[("kind", "B")]), Some(2.0));
        assert_eq!(metrics.sum("writes", &[("kind", "a \"}")]), Some(4.0));
        assert_eq!(metrics.sum("writes_total", &[]), Some(8.0));
        assert_eq!(metrics.sum("writes", &[("kind", "C")]), None);
        assert_eq!(metrics.sum("write", &[]), None);
    }
}
