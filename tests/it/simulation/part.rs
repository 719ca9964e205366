//! The layers that a stack is drawn from.

use std::time::Duration;

use crate::support::{
    ms,
    random::{chance, one_of},
};

/// An `eager` layer has a predicate that takes every error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Retry {
        eager: bool,
    },
    Breaker(u32),
    KeyedBreaker,
    /// Open from the first call, for this long.
    OpenBreaker(Duration),
    Fixed {
        eager: bool,
    },
    Backup {
        eager: bool,
        kind: Backup,
    },
    Stale {
        eager: bool,
    },
    Deadline(Duration),
    Timeout(Duration),
    /// Hedges after this long.
    Hedge(Duration),
    Coalesce,
    AdaptiveLimit,
    /// Keyed as the scenario says. Beneath a child, it keys each call by its request.
    Idempotency,
    /// Turns a call into a job after this long.
    Jobs(Duration),
    /// Swaps some calls' arguments for ones that fail the schema.
    Garble,

    TowerRetry,
    TowerTimeout(Duration),
    Limit,
    Buffer,
    LoadShed,

    /// Never drawn.
    Broken(Flaw),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backup {
    Tool,
    RetriedTool,
    PlainService,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    RetriesAsANewCall,
    ReplacesTheKey,
    CallsEverythingLive,
    CallsEveryErrorUnknown,
    CallsEveryErrorNotRun,
    ShowsTheSource,
    Detaches,
}

impl Part {
    /// Up to `most` layers that can stand anywhere, and sometimes a fallback that an open breaker sends calls to.
    pub fn stack(most: usize) -> Vec<Self> {
        let mut parts: Vec<_> = (0..fastrand::usize(..=most)).map(|_| Self::random()).collect();
        if chance(0.12) {
            let breaker = Self::open_breaker().insert_into(&mut parts);
            parts.insert(fastrand::usize(..=breaker), Self::backup(false));
        }
        parts
    }

    /// Puts this at a random place, and says where.
    pub fn insert_into(self, parts: &mut Vec<Self>) -> usize {
        let place = fastrand::usize(..=parts.len());
        parts.insert(place, self);
        place
    }

    fn random() -> Self {
        let (eager, wait) = (fastrand::u8(..3) == 0, ms(fastrand::u64(1..6000)));
        match fastrand::u8(..22) {
            0..=2 => Self::Retry { eager },
            3 => Self::Breaker(fastrand::u32(1..4)),
            4 => Self::KeyedBreaker,
            5 => Self::open_breaker(),
            6 => Self::Fixed { eager },
            7 | 8 => Self::backup(eager),
            9 => Self::Stale { eager },
            10 => Self::Deadline(wait),
            11 => Self::Timeout(wait),
            12 => Self::Garble,
            13 | 14 => Self::TowerRetry,
            15 => Self::TowerTimeout(wait),
            16 => Self::Limit,
            17 => Self::Buffer,
            18 => Self::hedge(),
            19 => Self::Coalesce,
            20 => Self::AdaptiveLimit,
            _ => Self::LoadShed,
        }
    }

    pub fn hedge() -> Self {
        Self::Hedge(ms(fastrand::u64(1..1500)))
    }

    fn open_breaker() -> Self {
        Self::OpenBreaker(ms(fastrand::u64(1..20_000)))
    }

    fn backup(eager: bool) -> Self {
        let kind = one_of(&[Backup::Tool, Backup::RetriedTool, Backup::PlainService, Backup::PlainService]);
        Self::Backup { eager, kind }
    }

    pub fn is_towers(self) -> bool {
        matches!(self, Self::TowerRetry | Self::TowerTimeout(_) | Self::Limit | Self::Buffer | Self::LoadShed)
    }

    /// Whether it may stop waiting for the service beneath it.
    pub fn cuts_short(self) -> bool {
        matches!(self, Self::Deadline(_) | Self::Timeout(_) | Self::TowerTimeout(_))
    }
}
