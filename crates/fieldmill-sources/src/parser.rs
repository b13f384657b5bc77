//! Parsing a file in a process of its own, so that a hostile one fails alone.

use std::io::{self, Read, Write};
use std::process::Stdio;
use std::time::Duration;

use fieldmill_core::{ErrorTag, Failure, Material};
use fieldmill_documents::{Format, read_file};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::{Bytes, DocumentSettings, SourceError};

/// The argument on which a binary must call [`parse_standard_input`] with the arguments after it.
pub const PARSER_COMMAND: &str = "parse-document";

type Parsed = Result<Material<'static>, Failure>;

fn unreadable(cause: impl std::fmt::Display) -> Failure {
    Failure::new(ErrorTag::DocumentError, cause.to_string())
}

pub(crate) async fn on_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|error| Err(unreadable(format_args!("the document's reader failed: {error}"))))
}

pub(crate) async fn parse(
    format: Format,
    bytes: Bytes<'_>,
    settings: &DocumentSettings,
) -> Result<Material<'static>, SourceError> {
    let Some((program, name)) = settings.parser.as_ref().zip(format.name_for_own_process()) else {
        let data = bytes.data.into_owned();
        return Ok(on_thread(move || read_file(format, &data)).await?);
    };
    let (seconds, megabytes) = (settings.timeout_seconds, settings.memory_mb);
    let mut child = Command::new(program)
        .args([PARSER_COMMAND, name, &megabytes.to_string(), &seconds.to_string()])
        .env_clear()
        // The allocator would claim a gigabyte ahead, which counts against the limit.
        .env("MIMALLOC_ARENA_RESERVE", "32MiB")
        // A Ctrl-C for the worker lets its jobs finish.
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| SourceError::outage(format_args!("cannot start the document parser: {error}")))?;
    let mut input = child.stdin.take().expect("it was asked for");
    let exchange = async move {
        let _ = input.write_all(&bytes.data).await;
        drop(input);
        child.wait_with_output().await
    };
    let Ok(output) = tokio::time::timeout(Duration::from_secs(seconds.get().into()), exchange).await else {
        return Err(
            unreadable(format_args!("reading the file took over `documents.timeout_seconds` ({seconds})")).into()
        );
    };
    let output = output.map_err(SourceError::outage)?;
    let crashed = |_| {
        let status = output.status;
        Err(unreadable(format_args!(
            "the file is damaged, or needs over `documents.memory_mb` ({megabytes}); its reader ended with {status}"
        )))
    };
    Ok(postcard::from_bytes::<Parsed>(&output.stdout).unwrap_or_else(crashed)?)
}

/// The other side: limits this process, parses its standard input, and writes the outcome to its standard output.
pub fn parse_standard_input(arguments: &[String]) -> io::Result<()> {
    let number = |index: usize| {
        arguments.get(index).and_then(|text| text.parse::<u64>().ok()).ok_or(io::ErrorKind::InvalidInput)
    };
    // The limit on processor time ends a parser whose worker has been killed.
    for (resource, most) in [(Resource::Data, number(1)? << 20), (Resource::Cpu, number(2)? + 1), (Resource::Core, 0)] {
        // It fails only where the limit is lower already, or the system has no such limit.
        let _ = setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let parsed: Parsed = read_file(Format::of(&arguments[0], None, &bytes), &bytes);
    let mut output = io::stdout().lock();
    output.write_all(&postcard::to_stdvec(&parsed).map_err(io::Error::other)?)?;
    output.flush()
}
