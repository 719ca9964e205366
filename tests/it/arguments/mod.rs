//! Reading, repairing and explaining arguments.
