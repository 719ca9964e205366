//! A list that only grows, and that can be cloned and then added to without being copied.

use std::sync::{Arc, OnceLock};

pub(crate) struct Log<T>(Arc<Part<T>>);

struct Part<T> {
    /// What a clone still shared when this part began.
    earlier: Option<Arc<Part<T>>>,
    items: Vec<T>,
    length: usize,
    /// All parts as one slice, once that has been asked for.
    joined: OnceLock<Vec<T>>,
}

impl<T> Log<T> {
    pub(crate) fn len(&self) -> usize {
        self.0.length
    }

    pub(crate) fn push(&mut self, item: T) {
        match Arc::get_mut(&mut self.0) {
            Some(part) => {
                if let Some(joined) = part.joined.take() {
                    (part.earlier, part.items) = (None, joined);
                }
                part.items.push(item);
                part.length += 1;
            }
            None => self.0 = Part::new(Some(self.0.clone()).filter(|part| part.length > 0), vec![item]),
        }
    }

    pub(crate) fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        let parts: Vec<_> = std::iter::successors(Some(&*self.0), |part| part.earlier.as_deref()).collect();
        parts.into_iter().rev().flat_map(|part| &part.items)
    }

    pub(crate) fn as_slice(&self) -> &[T]
    where
        T: Clone,
    {
        if self.0.earlier.is_none() {
            &self.0.items
        } else {
            self.0.joined.get_or_init(|| self.iter().cloned().collect())
        }
    }
}

impl<T> Part<T> {
    fn new(earlier: Option<Arc<Self>>, items: Vec<T>) -> Arc<Self> {
        let length = earlier.as_ref().map_or(0, |part| part.length) + items.len();
        Arc::new(Self { earlier, items, length, joined: OnceLock::new() })
    }
}

impl<T> Drop for Part<T> {
    /// Without recursion, as there may be a part for each item.
    fn drop(&mut self) {
        while let Some(mut earlier) = self.earlier.take().and_then(Arc::into_inner) {
            self.earlier = earlier.earlier.take();
        }
    }
}

impl<T> FromIterator<T> for Log<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(Part::new(None, items.into_iter().collect()))
    }
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self::from_iter([])
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clone_keeps_what_it_had_while_the_original_grows() {
        let (mut log, mut clones) = (Log::default(), Vec::new());
        for item in 0..100_000 {
            clones.push(log.clone());
            log.push(item);
        }
        let mut fork = clones[2].clone();
        drop(clones);
        fork.push(7);
        assert_eq!(fork.as_slice(), [0, 1, 7]);
        fork.push(8);
        assert_eq!((fork.as_slice(), fork.len()), (&[0, 1, 7, 8][..], 4));
        assert!(log.iter().copied().eq(0..100_000));
    }
}
