//! How many replicas a primary has, counting those whose link has broken.
//!
//! The primary forgets a replica as soon as its link breaks, though that replica can still be promoted.

use std::time::Duration;

use tokio::time::Instant;

/// What a primary said of its replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sighting {
    pub(crate) online: usize,
    /// If none is online but the primary keeps a backlog for one, how often a replica has connected. Otherwise 0.
    pub(crate) past_links: u64,
}

#[derive(Debug, Default)]
pub(super) struct Census {
    replicas: usize,
    past_links: u64,
    missing_since: Option<Instant>,
}

impl Census {
    /// A replica counts until it has been missing for `grace`.
    pub(super) fn count(&mut self, Sighting { online, past_links }: Sighting, now: Instant, grace: Duration) -> usize {
        if past_links != 0 && past_links != self.past_links {
            // A replica came and went, perhaps unseen.
            *self = Self { replicas: self.replicas.max(1), past_links, missing_since: None };
        }
        if online >= self.replicas || now.duration_since(*self.missing_since.get_or_insert(now)) >= grace {
            (self.replicas, self.missing_since) = (online, None);
        }
        self.replicas
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counts after each second, replicas online and past links, with a grace of 10 s.
    fn counts<const N: usize>(sightings: [(u64, usize, u64); N]) -> [usize; N] {
        let (mut census, start) = (Census::default(), Instant::now());
        sightings.map(|(second, online, past_links)| {
            census.count(Sighting { online, past_links }, start + Duration::from_secs(second), Duration::from_secs(10))
        })
    }

    #[test]
    fn a_replica_counts_for_the_grace_from_when_it_was_first_missed() {
        assert_eq!(counts([(0, 2, 0), (100, 1, 0), (109, 1, 0), (110, 1, 0), (111, 2, 0)]), [2, 2, 2, 1, 2]);
    }

    #[test]
    fn a_replica_that_returns_gets_a_new_grace() {
        assert_eq!(counts([(0, 2, 0), (1, 1, 0), (9, 2, 0), (10, 1, 0), (19, 1, 0), (20, 1, 0)]), [2, 2, 2, 2, 2, 1]);
    }

    #[test]
    fn a_replica_that_was_never_seen_online_counts_once_for_each_link() {
        assert_eq!(counts([(0, 0, 1), (10, 0, 1), (11, 0, 1), (50, 0, 2), (60, 0, 2)]), [1, 0, 0, 1, 0]);
    }
}
