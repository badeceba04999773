//! Both drawings.

use crate::support::{SITE, graph};

fn with_markup() -> String {
    SITE.replace(
        "${schema.spec.published}",
        r#"${schema.spec.image != "]</pre><img src=x>`%%direction TB"}"#,
    )
}

#[test]
fn mermaid_has_each_dependency_and_no_markup_of_the_user() {
    let chart = graph("diagram", with_markup()).exits(0).out;
    let arrows: Vec<_> = chart.lines().filter(|line| line.contains("-->")).map(str::trim).collect();
    assert_eq!(arrows, ["g0r1 --> g0r2", "g0r0 --> g0r4", "g0r1 --> g0r4", "g0r3 --> g0r4"]);
    assert!(
        chart
            .contains("#34;#93;#60;#47;pre#62;#60;img src#61;x#62;#96;#37;#37;direction#32;TB#34;"),
        "{chart}"
    );
}

#[test]
fn the_page_loads_nothing_and_has_no_markup_of_the_user() {
    let page = graph("diagram -o html", with_markup()).exits(0).out;
    assert!(page.contains("&quot;]&lt;/pre&gt;&lt;img src=x&gt;"));
    assert_eq!((page.matches("<rect").count(), page.matches("marker-end").count()), (5, 4));
    for forbidden in ["<img", "<script", "<link", "://", "@import"] {
        assert!(!page.contains(forbidden), "{forbidden}");
    }
}
