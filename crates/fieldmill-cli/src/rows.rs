//! Reading the input on a thread of its own, a bounded way ahead of whoever uses it.

use std::num::NonZeroU64;
use std::ops::ControlFlow;

use fieldmill_core::InputRow;
use fieldmill_tables::{FileError, Input};
use futures_util::{Stream, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::progress::Progress;

const READ_AHEAD_ROWS: usize = 1024;
const READ_AHEAD_KIB: usize = 4 * 1024;

type Item = Result<(InputRow, OwnedSemaphorePermit), FileError>;

pub struct Rows {
    items: mpsc::Receiver<Item>,
    error: Option<FileError>,
}

impl Rows {
    pub fn read(input: Input, limit: Option<NonZeroU64>, progress: &Progress) -> Self {
        let mut left = limit.map_or(u64::MAX, NonZeroU64::get);
        let counted = input.clone();
        progress.count_with(move || counted.count(left));

        let (sender, items) = mpsc::channel(READ_AHEAD_ROWS);
        let room = std::sync::Arc::new(Semaphore::new(READ_AHEAD_KIB));
        let runtime = tokio::runtime::Handle::current();
        std::thread::spawn(move || {
            let read = input.read(|row| {
                let kib = (row.size() / 1024).min(READ_AHEAD_KIB) as u32;
                let Ok(permit) = runtime.block_on(room.clone().acquire_many_owned(kib)) else {
                    return ControlFlow::Break(());
                };
                left -= 1;
                if sender.blocking_send(Ok((row, permit))).is_ok() && left > 0 {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            });
            if let Err(error) = read {
                let _ = sender.blocking_send(Err(error));
            }
        });
        Self { items, error: None }
    }

    /// Returns up to `most` rows, as soon as there is one. The page is empty at the end of the input or after a read
    /// error.
    pub async fn next_page(&mut self, most: usize) -> Vec<InputRow> {
        let mut items = Vec::new();
        self.items.recv_many(&mut items, most).await;
        items
            .into_iter()
            .filter_map(|item| item.map(|(row, _)| row).map_err(|error| self.error = Some(error)).ok())
            .collect()
    }

    /// Yields the rows one by one, until the input ends or reading fails.
    pub fn stream(&mut self) -> impl Stream<Item = InputRow> {
        stream::poll_fn(|context| {
            self.items.poll_recv(context).map(|item| match item? {
                Ok((row, _)) => Some(row),
                Err(error) => {
                    self.error = Some(error);
                    None
                }
            })
        })
    }

    pub fn is_at_end(&self) -> bool {
        self.items.is_closed() && self.items.is_empty()
    }

    /// Returns the error that stopped the reading, if there was one.
    pub fn close(self) -> Result<(), FileError> {
        self.error.map_or(Ok(()), Err)
    }
}
