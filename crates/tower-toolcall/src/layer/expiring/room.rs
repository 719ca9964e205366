//! Shares out a store's room, so that one caller cannot take it all.

use std::collections::HashMap;

use crate::Caller;

/// One limit, on keys or on bytes, and how much of it each caller has.
pub(super) struct Room {
    limit: usize,
    by_caller: HashMap<Option<Caller>, usize>,
    /// The sum, in which nobody counts for more than a share. The last outcome that it admits may take a caller past it.
    counted: usize,
}

impl Room {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, by_caller: HashMap::new(), counted: 0 }
    }

    /// The last quarter is kept for callers who have little.
    pub(super) fn admits(&self, caller: &Option<Caller>) -> bool {
        let has_little = self.by_caller.get(caller).is_none_or(|used| *used < self.limit / 64);
        self.counted < if has_little { self.limit } else { self.share_of(caller) }
    }

    pub(super) fn change(&mut self, caller: &Option<Caller>, freed: usize, taken: usize) {
        let (before, share) = (self.by_caller.remove(caller).unwrap_or(0), self.share_of(caller));
        let now = before - freed + taken;
        self.counted = self.counted - before.min(share) + now.min(share);
        self.by_caller.extend((now > 0).then(|| (caller.clone(), now)));
    }

    /// Calls with no caller may be anybody's, so they are not held to a share.
    fn share_of(&self, caller: &Option<Caller>) -> usize {
        self.limit - if caller.is_some() { self.limit / 4 } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(room: &mut Room, caller: Option<&str>) -> usize {
        let caller = caller.map(Caller::from);
        (0..).take_while(|_| room.admits(&caller).then(|| room.change(&caller, 0, 1)).is_some()).count()
    }

    #[test]
    fn after_one_caller_has_had_its_share_sixteen_more_find_room() {
        let mut room = Room::new(6400);
        assert_eq!(fill(&mut room, Some("hog")), 4800);
        let others: Vec<_> = (0..17).map(|at| fill(&mut room, Some(&at.to_string()))).collect();
        assert_eq!((&others[..16], others[16]), (&[100; 16][..], 0));
    }

    #[test]
    fn what_an_outcome_adds_beyond_a_share_is_not_held_against_others() {
        let (mut room, hog) = (Room::new(64), Some(Caller::from("hog")));
        room.change(&hog, 0, 1000);
        assert!(!room.admits(&hog) && room.admits(&Some("other".into())));
        room.change(&hog, 1000, 0);
        assert_eq!(fill(&mut room, None), 64);
    }
}
