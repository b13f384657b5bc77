//! Graceful shutdown on SIGTERM or Ctrl-C.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::error::Ending;
use crate::report::say;

/// The first signal cancels the token, and a second Ctrl-C ends the process at once.
pub fn stop_token() -> io::Result<CancellationToken> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let token = CancellationToken::new();
    let stop = token.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => say("Stopping once what is in flight has finished; Ctrl-C again stops at once."),
        }
        stop.cancel();
        interrupt.recv().await;
        std::process::exit(Ending::Stopped as i32);
    });
    Ok(token)
}
