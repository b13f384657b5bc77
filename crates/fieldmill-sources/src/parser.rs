//! Parsing files in processes of their own, so that a hostile one fails alone.
//!
//! Starting a process takes longer than parsing most files, so each parses one file after another until one fails.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use fieldmill_core::{ErrorTag, Failure, ParsedDocument, lock};
use fieldmill_documents::{Format, read_file};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::{Bytes, DocumentSettings, SourceError};

/// The argument on which a binary must call [`parse_standard_input`] with the arguments after it.
pub const PARSER_COMMAND: &str = "parse-document";
/// A process that has handled so many bytes is ended. Memory that it holds on to would count against the next file.
const MAX_PROCESS_BYTES: usize = 16 * 1024 * 1024;

type Parsed = Result<ParsedDocument<'static>, Failure>;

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

pub(crate) struct Parsers {
    settings: DocumentSettings,
    idle: Mutex<Vec<Process>>,
}

/// A parser process, which is killed when it is dropped.
struct Process {
    child: Child,
    handled_bytes: usize,
}

impl Parsers {
    pub fn new(settings: &DocumentSettings) -> Self {
        Self { settings: settings.clone(), idle: Mutex::default() }
    }

    pub async fn parse(&self, format: Format, bytes: Bytes<'_>) -> Result<ParsedDocument<'static>, SourceError> {
        let Some((program, name)) = self.settings.parser.as_ref().zip(format.name_for_own_process()) else {
            let data = bytes.data.into_owned();
            return Ok(on_thread(move || read_file(format, &data)).await?);
        };
        let seconds = self.settings.timeout_seconds;
        let megabytes = self.settings.memory_mb;
        let mut used = lock(&self.idle).pop();
        loop {
            let is_fresh = used.is_none();
            let mut process = used.take().map_or_else(|| self.start(program), Ok)?;
            let exchange =
                tokio::time::timeout(Duration::from_secs(seconds.get().into()), process.parse(name, &bytes.data));
            match exchange.await {
                Ok(Ok(parsed)) => {
                    if parsed.is_ok() && process.handled_bytes < MAX_PROCESS_BYTES {
                        lock(&self.idle).push(process);
                    }
                    return Ok(parsed?);
                }
                Err(_) => {
                    return Err(unreadable(format_args!(
                        "reading the file took over `documents.timeout_seconds` ({seconds})"
                    ))
                    .into());
                }
                Ok(Err(_)) if is_fresh => {
                    let _ = process.child.start_kill();
                    let status = process.child.wait().await.map_err(SourceError::outage)?;
                    return Err(unreadable(format_args!(
                        "the file is damaged, or needs over `documents.memory_mb` ({megabytes}); its reader ended with {status}"
                    ))
                    .into());
                }
                // A file is blamed only for the death of a process that has seen no other.
                Ok(Err(_)) => {}
            }
        }
    }

    fn start(&self, program: &Path) -> Result<Process, SourceError> {
        let child = Command::new(program)
            .args([PARSER_COMMAND, &self.settings.memory_mb.to_string(), &self.settings.timeout_seconds.to_string()])
            .env_clear()
            // The allocator would claim a gigabyte ahead, which counts against the limit.
            .env("MIMALLOC_ARENA_RESERVE", "32MiB")
            // The parser has its own process group, so that a Ctrl-C for the worker lets its jobs finish.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .map_err(|error| SourceError::outage(format_args!("cannot start the document parser: {error}")))?;
        Ok(Process { child, handled_bytes: 0 })
    }
}

impl Process {
    /// Sends the name and the bytes, and receives the outcome. Each goes as its length and then itself.
    async fn parse(&mut self, name: &str, bytes: &[u8]) -> io::Result<Parsed> {
        let (input, output) =
            self.child.stdin.as_mut().zip(self.child.stdout.as_mut()).ok_or(io::ErrorKind::BrokenPipe)?;
        for message in [name.as_bytes(), bytes] {
            input.write_u64_le(message.len() as u64).await?;
            input.write_all(message).await?;
        }
        let length = output.read_u64_le().await?;
        let mut answer = Vec::new();
        output.take(length).read_to_end(&mut answer).await?;
        self.handled_bytes += bytes.len() + answer.len();
        postcard::from_bytes(&answer).map_err(io::Error::other)
    }
}

/// Runs in the parser process: sets its limits, and parses the files on its standard input until that ends.
pub fn parse_standard_input(arguments: &[String]) -> io::Result<()> {
    let number = |index: usize| {
        arguments.get(index).and_then(|text| text.parse::<u64>().ok()).ok_or(io::ErrorKind::InvalidInput)
    };
    // It fails only where the limit is lower already, or the system has no such limit.
    let limit = |resource, most| _ = setrlimit(resource, Rlimit { current: Some(most), ..getrlimit(resource) });
    limit(Resource::Data, number(0)? << 20);
    limit(Resource::Core, 0);
    let mut input = io::stdin().lock();
    let mut output = io::stdout().lock();
    while let Ok(name) = receive(&mut input) {
        let bytes = receive(&mut input)?;
        // The limit on processor time ends a parser whose worker has been killed.
        limit(Resource::Cpu, clock_gettime(ClockId::ProcessCPUTime).tv_sec.unsigned_abs() + number(1)? + 2);
        let parsed: Parsed = read_file(Format::of(&String::from_utf8_lossy(&name), None, &bytes), &bytes);
        let answer = postcard::to_stdvec(&parsed).map_err(io::Error::other)?;
        output.write_all(&(answer.len() as u64).to_le_bytes())?;
        output.write_all(&answer)?;
        output.flush()?;
    }
    Ok(())
}

fn receive(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 8];
    input.read_exact(&mut length)?;
    let mut message = vec![0; u64::from_le_bytes(length) as usize];
    input.read_exact(&mut message).map(|()| message)
}
