//! `init`, `schema` and `completions`: files that the binary carries or can write by itself.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use clap::CommandFactory;
use fieldmill_core::{Event, JobResult, WrittenExtractor, WrittenJob};
use fieldmill_tables::FileError;
use schemars::schema_for;

use crate::args::{Args, Published};
use crate::error::{Ending, Error};
use crate::report::{print, say};

const STARTERS: [(&str, &str); 2] = [
    ("contacts.yaml", include_str!("../../starter/contacts.yaml")),
    ("messages.jsonl", include_str!("../../starter/messages.jsonl")),
];

pub fn init(folder: &Path) -> Result<Ending, Error> {
    let paths = STARTERS.map(|(name, _)| folder.join(name));
    if let Some(taken) = paths.iter().find(|path| path.exists()) {
        return Err(FileError::new(taken, "exists already: give another folder").into());
    }
    fs::create_dir_all(folder).map_err(FileError::at(folder))?;
    paths.iter().zip(STARTERS).try_for_each(|(path, (_, text))| fs::write(path, text).map_err(FileError::at(path)))?;
    let model = if cfg!(feature = "local") { "" } else { " --model cheap" };
    say(format_args!(
        "Wrote an extractor and sample documents. Try them with\n  fieldmill run {} {}{model}",
        paths[0].display(),
        paths[1].display()
    ));
    Ok(Ending::Success)
}

pub fn schema(of: Published) -> Result<Ending, Error> {
    let schema = match of {
        Published::Extractor => schema_for!(WrittenExtractor).to_value(),
        Published::Job => schema_for!(WrittenJob).to_value(),
        Published::Result => schema_for!(JobResult).to_value(),
        Published::Event => schema_for!(Event).to_value(),
        Published::Openapi => fieldmill_server::openapi(),
    };
    print(format_args!("{schema:#}"))?;
    Ok(Ending::Success)
}

pub fn completions(shell: clap_complete::Shell) -> Result<Ending, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Args::command(), "fieldmill", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Ending::Success)
}
