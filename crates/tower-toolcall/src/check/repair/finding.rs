use super::fix::Fix;
use crate::check::fault::Fault;

/// How many problems are spelt out. The rest are counted.
pub(crate) const MAX_PROBLEMS: usize = 10;

/// What a walk found in one value: how to repair it, or what is wrong with it.
#[derive(Clone, Default)]
pub(crate) struct Finding {
    pub(crate) fix: Fix,
    pub(crate) faults: Vec<Fault>,
    pub(crate) fault_count: usize,
    /// How many of the faults are values with several readings.
    pub(super) ambiguities: usize,
    pub(super) is_repaired: bool,
    pub(super) miss: Miss,
    /// How many of an object's keys the schema lists.
    pub(super) known_keys: usize,
}

/// How far a value is from a branch of a union, nearest first.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Miss {
    /// It is of the right kind.
    #[default]
    None,
    /// It is an object whose tag, under this key, names another branch.
    Tag(String),
    /// It is of another type, or not a member.
    Kind,
}

impl Finding {
    pub(super) fn is_sound(&self) -> bool {
        self.fault_count == 0
    }

    /// Whether it could be repaired, but in more than one way.
    pub(super) fn is_ambiguous(&self) -> bool {
        self.ambiguities > 0 && self.ambiguities == self.fault_count
    }

    pub(super) fn has_room(&self) -> bool {
        self.faults.len() < MAX_PROBLEMS
    }

    /// Counts a fault, and words it only if it may be shown.
    pub(super) fn add(&mut self, explain: bool, fault: impl FnOnce() -> Fault) {
        self.fault_count += 1;
        if explain && self.has_room() {
            self.faults.push(fault());
        }
    }

    /// Takes in what was found in a property or an item, and gives back its fix.
    pub(super) fn absorb(&mut self, part: Self, segment: impl Fn() -> String) -> Fix {
        self.fault_count += part.fault_count;
        self.ambiguities += part.ambiguities;
        self.is_repaired |= part.is_repaired;
        let room = MAX_PROBLEMS - self.faults.len();
        self.faults.extend(part.faults.into_iter().take(room).map(|fault| fault.within(&segment())));
        part.fix
    }
}
