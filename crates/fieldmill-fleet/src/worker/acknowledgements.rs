//! Settling one channel's deliveries. Acknowledging a run of them at once is one write to a quorum queue's log.

use std::collections::BTreeSet;

use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicNackOptions};
use tokio::sync::mpsc;

type Tag = u64;

enum Notice {
    Delivered(Tag),
    Done(Tag),
    Requeued(Tag),
}

#[derive(Clone)]
pub(super) struct Acknowledgements(mpsc::UnboundedSender<Notice>);

/// Guards one unacknowledged delivery. Dropping the guard requeues the delivery.
pub(super) struct AckGuard {
    acknowledgements: Acknowledgements,
    tag: Tag,
    is_done: bool,
}

impl Acknowledgements {
    /// The future ends once every guard is settled and no more can be made.
    pub fn new(channel: Channel) -> (Self, impl Future<Output = ()>) {
        let (sender, mut notices) = mpsc::unbounded_channel();
        let settle = async move {
            let mut open = BTreeSet::new();
            let mut group = Vec::new();
            while notices.recv_many(&mut group, 1024).await > 0 {
                let (requeued, acks) = plan(&mut open, group.drain(..));
                // If the channel is gone, the broker has taken its messages back already.
                for tag in requeued {
                    let _ = channel.basic_nack(tag, BasicNackOptions { requeue: true, multiple: false }).await;
                }
                let acks = acks.into_iter().map(|(tag, multiple)| channel.basic_ack(tag, BasicAckOptions { multiple }));
                futures_util::future::join_all(acks).await;
            }
        };
        (Self(sender), settle)
    }

    /// Call this for each delivery, in the order of arrival.
    pub fn open(&self, tag: Tag) -> AckGuard {
        let _ = self.0.send(Notice::Delivered(tag));
        AckGuard { acknowledgements: self.clone(), tag, is_done: false }
    }
}

impl AckGuard {
    pub fn acknowledge(mut self) {
        self.is_done = true;
    }
}

impl Drop for AckGuard {
    fn drop(&mut self) {
        let _ = self.acknowledgements.0.send(if self.is_done {
            Notice::Done(self.tag)
        } else {
            Notice::Requeued(self.tag)
        });
    }
}

/// Returns the tags to requeue first, and then those to acknowledge, each with whether it covers all earlier tags.
fn plan(open: &mut BTreeSet<Tag>, notices: impl Iterator<Item = Notice>) -> (Vec<Tag>, Vec<(Tag, bool)>) {
    let mut requeued = Vec::new();
    let mut done = Vec::new();
    for notice in notices {
        match notice {
            Notice::Delivered(tag) => _ = open.insert(tag),
            Notice::Done(tag) => done.extend(open.take(&tag)),
            Notice::Requeued(tag) => requeued.extend(open.take(&tag)),
        }
    }
    let oldest_open = open.first().copied().unwrap_or(Tag::MAX);
    let run = done.extract_if(.., |tag| *tag < oldest_open).max();
    (requeued, run.map(|tag| (tag, true)).into_iter().chain(done.into_iter().map(|tag| (tag, false))).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_broker_is_told_of_exactly_the_finished_deliveries() {
        let mut rng = fastrand::Rng::with_seed(3);
        let mut open = BTreeSet::new();
        let mut working = Vec::new();
        let mut at_broker = BTreeSet::new();
        let mut next = 1;
        for _ in 0..2000 {
            let mut notices = Vec::new();
            let mut finished = BTreeSet::new();
            for _ in 0..rng.usize(..12) {
                if working.len() < rng.usize(1..6) {
                    notices.push(Notice::Delivered(next));
                    working.push(next);
                    at_broker.insert(next);
                    next += 1;
                    continue;
                }
                let tag = working.swap_remove(rng.usize(..working.len()));
                let is_done = rng.u8(..5) > 0;
                if is_done {
                    finished.insert(tag);
                }
                notices.push(if is_done { Notice::Done(tag) } else { Notice::Requeued(tag) });
            }
            let (requeued, acks) = plan(&mut open, notices.into_iter());
            assert!(requeued.iter().all(|tag| at_broker.remove(tag)));
            let mut acknowledged = BTreeSet::new();
            for (tag, multiple) in acks {
                assert!(at_broker.contains(&tag));
                acknowledged.extend(at_broker.extract_if(..=tag, |open| multiple || *open == tag));
            }
            assert_eq!(acknowledged, finished);
        }
    }
}
