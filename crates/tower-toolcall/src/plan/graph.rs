//! The order of a plan's steps. Nothing here recurses, however long the plan.

use std::{cmp::Reverse, collections::BinaryHeap};

/// For each step, the steps that it waits for.
pub(super) type Edges = [Vec<usize>];

/// For each step, the steps that wait for it.
pub(super) fn dependants(waits_for: &Edges) -> Vec<Vec<usize>> {
    let mut dependants = vec![Vec::new(); waits_for.len()];
    for (step, needed) in waits_for.iter().enumerate() {
        needed.iter().for_each(|needed| dependants[*needed].push(step));
    }
    dependants
}

/// An order that keeps every edge, with the writes as listed where no edge says otherwise.
/// If there is none, the cycles.
pub(super) fn order(waits_for: &Edges, is_write: impl Fn(usize) -> bool) -> Result<Vec<usize>, Vec<Vec<usize>>> {
    let dependants = dependants(waits_for);
    let mut waiting: Vec<_> = waits_for.iter().map(Vec::len).collect();
    // Reads go first, so that a write which waits for one keeps its place among the writes.
    let rank = |step| Reverse((is_write(step), step));
    let mut free: BinaryHeap<_> = (0..waiting.len()).filter(|step| waiting[*step] == 0).map(rank).collect();
    let mut order = Vec::new();
    while let Some(Reverse((_, step))) = free.pop() {
        order.push(step);
        for &dependant in &dependants[step] {
            waiting[dependant] -= 1;
            free.extend((waiting[dependant] == 0).then(|| rank(dependant)));
        }
    }
    if order.len() == waits_for.len() { Ok(order) } else { Err(cycles(waits_for, &waiting)) }
}

/// Every step that is still waiting waits for another such step, so following them ends in a cycle.
fn cycles(waits_for: &Edges, waiting: &[usize]) -> Vec<Vec<usize>> {
    let (mut seen, mut cycles) = (vec![false; waits_for.len()], Vec::new());
    for start in (0..waits_for.len()).filter(|step| waiting[*step] > 0) {
        let (mut trail, mut step) = (Vec::new(), start);
        while !std::mem::replace(&mut seen[step], true) {
            trail.push(step);
            step = waits_for[step].iter().copied().find(|needed| waiting[*needed] > 0).unwrap_or(step);
        }
        if let Some(entry) = trail.iter().position(|earlier| *earlier == step) {
            cycles.push(trail.split_off(entry));
        }
    }
    cycles
}
