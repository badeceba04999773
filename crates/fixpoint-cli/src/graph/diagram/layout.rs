//! Places cards in columns, each to the right of those that it depends on.

use std::collections::HashMap;

use super::Card;

pub const CARD_WIDTH: usize = 210;
pub const CARD_HEIGHT: usize = 68;
const COLUMN_GAP: usize = 70;
const ROW_GAP: usize = 18;
const MARGIN: usize = 8;

pub struct Layout {
    pub width: usize,
    pub height: usize,
    /// The top left corner of each card.
    pub corners: Vec<(usize, usize)>,
    /// SVG path data, and whether it ends at a card.
    pub paths: Vec<(String, bool)>,
}

/// Arrows that cross a column get a row of their own there, so they never pass behind a card. All
/// arrows from one card share it.
pub fn arrange(cards: &[Card]) -> Layout {
    let (mut columns, mut reach) = (Vec::<usize>::new(), vec![0; cards.len()]);
    for card in cards {
        let column = card.dependencies.iter().map(|&other| columns[other] + 1).max().unwrap_or(0);
        for &other in &card.dependencies {
            reach[other] = reach[other].max(column);
        }
        columns.push(column);
    }
    let corners = vec![(0, 0); cards.len()];
    let mut layout = Layout { width: 0, height: 0, corners, paths: Vec::new() };
    // The height at which each card's arrows leave the previous column.
    let mut exits: HashMap<usize, usize> = HashMap::new();
    for column in 0..columns.iter().max().map_or(0, |last| last + 1) {
        let left = MARGIN + column * (CARD_WIDTH + COLUMN_GAP);
        let entries = |card: usize| -> Vec<usize> {
            let own = [card];
            let from = if columns[card] == column { &cards[card].dependencies[..] } else { &own };
            from.iter().filter_map(|other| exits.get(other).copied()).collect()
        };
        let is_here =
            |card: &usize| (columns[*card]..reach[*card].max(columns[*card] + 1)).contains(&column);
        let mut rows: Vec<_> = (0..cards.len()).filter(is_here).map(|c| (c, entries(c))).collect();
        rows.sort_by_key(|(_, entries)| mean(entries));
        let (mut free, mut next_exits) = (MARGIN, HashMap::new());
        for (card, entries) in rows {
            let is_card = columns[card] == column;
            let height = if is_card { CARD_HEIGHT } else { 0 };
            let top = free.max(mean(&entries).saturating_sub(height / 2));
            let middle = top + height / 2;
            for entry in entries {
                let (start, bend) = (left - COLUMN_GAP, left - COLUMN_GAP / 2);
                let end = if is_card { left } else { left + CARD_WIDTH };
                let curve = format!("C{bend} {entry} {bend} {middle} {} {middle}", left - MARGIN);
                layout.paths.push((format!("M{start} {entry}{curve}H{end}"), is_card));
            }
            if is_card {
                layout.corners[card] = (left, top);
            }
            next_exits.insert(card, middle);
            free = top + height + ROW_GAP;
        }
        exits = next_exits;
        layout.width = left + CARD_WIDTH + MARGIN;
        layout.height = layout.height.max(free);
    }
    layout
}

fn mean(heights: &[usize]) -> usize {
    heights.iter().sum::<usize>().checked_div(heights.len()).unwrap_or(0)
}
