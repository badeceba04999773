//! "Did you mean" suggestions.

/// Longer names are not compared, because the comparison is quadratic.
const LONGEST_NAME: usize = 128;

/// The candidate that `name` is most likely a misspelling of, if any is close.
///
/// Case is ignored, and a tie goes to the candidate that sorts first.
pub fn suggest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > LONGEST_NAME {
        return None;
    }
    let lower = name.to_lowercase();
    let tolerance = (name.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| *candidate != name && candidate.len().abs_diff(name.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&lower, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance && *distance < name.len())
        .min()
        .map(|(_, candidate)| candidate)
}
