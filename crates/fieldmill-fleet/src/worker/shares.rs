//! Which queues a worker consumes, and how many jobs it takes from each.
//!
//! Jobs get their turn at the model in order of arrival, so a queue's prefetch is its share of the worker.

use std::time::{Duration, Instant};

/// At most this many queues with work are consumed at once. Any more take turns.
const MAX_ACTIVE: usize = 16;
/// This many empty queues stay subscribed, so that the next job of an endless stream starts at once.
const MAX_IDLE: usize = 4;
/// All prefetches together are at most this many times the widest.
const OVERBOOKING: u32 = 4;
const TURN: Duration = Duration::from_secs(5);

pub(super) struct Candidate<K> {
    pub key: K,
    pub priority: i8,
    /// Priority counts among the queues of one model, so that a throttled model holds up no other.
    pub model: String,
    /// The queue's prefetch when it has the worker to itself.
    pub width: u16,
    pub is_active: bool,
    /// Whether the queue has lately used a fair part of its prefetch. If not, its priority takes nothing from others.
    pub is_busy: bool,
    /// The present subscription's start and prefetch.
    pub subscription: Option<(Instant, u16)>,
    /// When the queue's last subscription ended.
    pub last_served: Option<Instant>,
}

/// The queues to consume, each with its prefetch.
pub(super) fn allot<K>(candidates: Vec<Candidate<K>>, now: Instant) -> Vec<(K, u16)> {
    let (mut active, mut idle): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|candidate| candidate.is_active);
    active.sort_by_key(|candidate| {
        let place = match candidate.subscription {
            Some((since, _)) if now - since < TURN => (0, None),
            None => (1, candidate.last_served),
            Some((since, _)) => (2, Some(since)),
        };
        (std::cmp::Reverse(candidate.priority), place)
    });
    active.truncate(MAX_ACTIVE);
    // Halving, not dividing by the count, keeps the prefetches steady while batches come and go.
    let crowding = (active.len() as u32).div_ceil(OVERBOOKING).next_power_of_two().ilog2();
    let prefetch = |own: &Candidate<K>| {
        let top = active.iter().find(|other| other.is_busy && other.model == own.model);
        let steps_below = top.map_or(0, |top| top.priority.max(own.priority).abs_diff(own.priority));
        own.width.checked_shr(crowding + u32::from(steps_below)).unwrap_or(0).max(1)
    };
    let prefetches: Vec<u16> = active.iter().map(prefetch).collect();

    idle.sort_by_key(|candidate| std::cmp::Reverse(candidate.subscription));
    let lingering =
        idle.into_iter().filter_map(|candidate| Some((candidate.key, candidate.subscription?.1))).take(MAX_IDLE);
    active.into_iter().map(|candidate| candidate.key).zip(prefetches).chain(lingering).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(key: usize, priority: i8) -> Candidate<usize> {
        Candidate {
            key,
            priority,
            model: String::new(),
            width: 256,
            is_active: true,
            is_busy: true,
            subscription: None,
            last_served: None,
        }
    }

    #[test]
    fn each_step_of_priority_doubles_the_share_and_none_is_zero() {
        let shares = allot(vec![waiting(0, 0), waiting(1, 9), waiting(2, 8)], Instant::now());
        assert_eq!(shares, [(1, 256), (2, 128), (0, 1)]);
    }

    #[test]
    fn priority_takes_nothing_from_another_model_or_for_a_queue_that_does_not_use_it() {
        for high in
            [Candidate { model: "other".into(), ..waiting(1, 9) }, Candidate { is_busy: false, ..waiting(1, 9) }]
        {
            assert_eq!(allot(vec![waiting(0, 0), high], Instant::now()), [(1, 256), (0, 256)]);
        }
    }

    #[test]
    fn the_total_prefetch_is_bounded_and_every_queue_gets_a_turn() {
        let start = Instant::now();
        let mut queues: Vec<Candidate<usize>> = (0..100).map(|key| waiting(key, 0)).collect();
        for turn in 0..7 {
            let now = start + TURN * turn;
            let shares = allot(queues.iter().map(|queue| Candidate { model: String::new(), ..*queue }).collect(), now);
            assert!(shares.iter().map(|(_, prefetch)| u32::from(*prefetch)).sum::<u32>() <= OVERBOOKING * 256);
            for queue in &mut queues {
                queue.subscription =
                    shares.iter().find(|(key, _)| *key == queue.key).map(|(_, prefetch)| (now, *prefetch));
                queue.last_served = queue.subscription.map(|_| now).or(queue.last_served);
            }
        }
        assert!(queues.iter().all(|queue| queue.last_served.is_some()));
    }
}
