//! Rounds, medians, tables and the chart.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;

pub(crate) const ROUNDS: usize = 9;

/// Measures each subject in each round, by turns, and gives every figure's median for each subject.
pub(crate) fn measure_alternately<S, const FIGURES: usize>(
    subjects: &[S],
    rounds: usize,
    measure: impl Fn(&S) -> Result<[f64; FIGURES]>,
) -> Result<[Vec<f64>; FIGURES]> {
    let count = subjects.len();
    let mut seen = vec![Vec::new(); count];
    for turn in 0..count * rounds {
        // Each round starts with the next subject.
        let subject = (turn + turn / count) % count;
        seen[subject].push(measure(&subjects[subject])?);
    }

    Ok(std::array::from_fn(|figure| {
        seen.iter().map(|rounds| percentile(rounds.iter().map(|round| round[figure]).collect(), 50)).collect()
    }))
}

pub(crate) fn percentile(mut values: Vec<f64>, rank: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() * rank / 100]
}

/// Runs `attempt` repeatedly, and returns each time in milliseconds.
pub(crate) fn sample_millis(tries: usize, mut attempt: impl FnMut() -> Result<Duration>) -> Result<Vec<f64>> {
    (0..tries).map(|_| Ok(attempt()?.as_secs_f64() * 1e3)).collect()
}

pub(crate) fn heading(columns: &[&str]) {
    println!("\n| {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len() - 1));
}

pub(crate) fn row(label: &str, cells: &[f64]) {
    println!("| {label} | {} |", cells.iter().map(|cell| rounded(*cell)).collect::<Vec<_>>().join(" | "));
}

/// Bars of how many times better clotho is, beside a line for the peer.
pub(crate) fn chart(ratios: &[(&str, f64)]) -> String {
    let left = 250.0;
    let height = 30 * ratios.len() + 50;
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="680" height="{height}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="#fff"/>
<text x="10" y="22" font-weight="bold">Times better than mcp-proxy 0.6.0, with the worse protocol version (log scale)</text>
"##
    );
    for (index, (label, ratio)) in ratios.iter().enumerate() {
        let top = 40 + 30 * index;
        let width = 190.0 * ratio.log10();
        let start = left + width.min(0.0);
        let end = left + width.max(0.0) + 6.0;
        let baseline = top + 15;
        _ = writeln!(svg, r#"<text x="{}" y="{baseline}" text-anchor="end">{label}</text>"#, start - 8.0);
        _ = writeln!(
            svg,
            r##"<rect x="{start:.0}" y="{top}" width="{:.0}" height="20" fill="#2f6f9f"/>"##,
            width.abs()
        );
        _ = writeln!(svg, r#"<text x="{end:.0}" y="{baseline}">{}×</text>"#, rounded(*ratio));
    }
    svg + &format!("<path d=\"M{left} 34V{}\" stroke=\"#555\"/>\n</svg>\n", height - 14)
}

pub(crate) fn rounded(number: f64) -> String {
    let decimals = if number < 1.0 {
        2
    } else if number < 20.0 {
        1
    } else {
        0
    };
    format!("{number:.decimals$}")
}
