//! Compressed JSON. Objects of one kind mostly repeat each other, so each is stored as what
//! distinguishes it from a recent one.

use std::sync::Arc;

use lz4_flex::block::{compress_with_dict, decompress_with_dict};
use parking_lot::Mutex;

/// Each compression reads the whole model.
const MODEL_BYTES: usize = 16 * 1024;
/// A model serves this many texts, however badly, so that models stay a small part of memory.
const MIN_USES: usize = 16;
/// A text that does not shrink by this factor shows that the model is out of date.
const GOOD_RATIO: usize = 4;

pub(super) struct Text {
    compressed: Box<[u8]>,
    length: usize,
    /// It is freed with the last text that needs it.
    model: Arc<[u8]>,
}

impl Text {
    pub fn expand(&self) -> Option<String> {
        String::from_utf8(decompress_with_dict(&self.compressed, self.length, &self.model).ok()?)
            .ok()
    }
}

/// The model for the next text, and how many it has served.
#[derive(Default)]
pub(super) struct Compressor(Mutex<(Arc<[u8]>, usize)>);

impl Compressor {
    pub fn compress(&self, text: &str) -> Text {
        let (text, model) = (text.as_bytes(), Arc::clone(&self.0.lock().0));
        // A copy, since shrinking the compressor's buffer in place would leave a hole after each.
        let compressed: Box<[u8]> = compress_with_dict(text, &model).as_slice().into();
        let (next, uses) = &mut *self.0.lock();
        *uses = uses.saturating_add(1);
        if next.is_empty() || (*uses >= MIN_USES && compressed.len() * GOOD_RATIO > text.len()) {
            (*next, *uses) = (text[..text.len().min(MODEL_BYTES)].into(), 0);
        }
        Text { compressed, length: text.len(), model }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// Text that does not compress on its own.
    fn noise(seed: u64, length: usize) -> String {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..length).map(|_| random.alphanumeric()).collect()
    }

    /// The bytes that holding all of `texts` takes, against their length.
    fn share(texts: impl Iterator<Item = String>) -> usize {
        let compressor = Compressor::default();
        let stored: Vec<_> = texts.map(|text| compressor.compress(&text)).collect();
        let models: HashMap<_, _> =
            stored.iter().map(|text| (text.model.as_ptr(), text.model.len())).collect();
        let bytes = stored.iter().map(|text| text.compressed.len()).chain(models.into_values());
        100 * bytes.sum::<usize>() / stored.iter().map(|text| text.length).sum::<usize>()
    }

    #[test]
    fn every_text_comes_back_whatever_came_before_or_after() {
        let (compressor, mut random) = (Compressor::default(), fastrand::Rng::with_seed(1));
        let lengths = [0, 1, 3, 4, 12, 13, 500, MODEL_BYTES - 1, MODEL_BYTES, 70_000];
        let mut text = |_| {
            let start = noise(random.u64(..3), lengths[random.usize(..lengths.len())]);
            start + &"é€".repeat(random.usize(..3))
        };
        let texts: Vec<_> = (0..300).map(&mut text).collect();
        let stored: Vec<_> = texts.iter().map(|text| compressor.compress(text)).collect();
        assert!(stored.iter().map(Text::expand).eq(texts.into_iter().map(Some)));
    }

    #[test]
    fn the_model_follows_a_change_of_shape_and_unlike_texts_cost_little_more() {
        let two_shapes = (0..1000).map(|at| noise(at / 500, 1000) + &noise(at + 2, 40));
        assert!(share(two_shapes) < 10);
        assert!(share((0..1000).map(|at| noise(at, 1000))) < 110);
    }
}
