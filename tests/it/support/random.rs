//! Choices for generated scenarios, from the seeded generator of this thread.

pub fn chance(share: f64) -> bool {
    fastrand::f64() < share
}

pub fn one_of<T: Copy>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())]
}
