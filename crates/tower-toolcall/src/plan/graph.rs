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
    if order.len() == waits_for.len() { Ok(order) } else { Err(cycles(waits_for)) }
}

/// At least one cycle from each knot of steps that wait for one another. No two share a step.
fn cycles(waits_for: &Edges) -> Vec<Vec<usize>> {
    let mut unfollowed: Vec<_> = waits_for.iter().map(|needed| needed.iter()).collect();
    let (mut depths, mut cycles) = (vec![None; waits_for.len()], Vec::new());
    for start in 0..waits_for.len() {
        // Below `unreported`, the trail leads through a cycle that is known.
        let (mut trail, mut unreported) = (vec![start], 0);
        depths[start].get_or_insert(0);
        while let Some(&step) = trail.last() {
            let Some(&needed) = unfollowed[step].next() else {
                trail.pop();
                unreported = trail.len().min(unreported);
                continue;
            };
            match depths[needed] {
                None => {
                    depths[needed] = Some(trail.len());
                    trail.push(needed);
                }
                Some(depth) if depth >= unreported && trail.get(depth) == Some(&needed) => {
                    cycles.push(trail[depth..].to_vec());
                    unreported = trail.len();
                }
                Some(_) => {}
            }
        }
    }
    cycles
}
