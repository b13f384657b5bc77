//! `fieldmill extractors`.

use fieldmill_fleet::{Fleet, RegisteredExtractor};

use super::load_extractor;
use crate::args::Extractors;
use crate::error::{Ending, Error};
use crate::report::{print, print_json, print_table, say};
use crate::settings::Settings;

pub async fn dispatch(fleet: &Fleet, command: Extractors, settings: &Settings) -> Result<Ending, Error> {
    match command {
        Extractors::Add { files } => {
            let catalog = settings.catalog()?;
            for extractor in files
                .iter()
                .map(|file| load_extractor(file, &Default::default(), &catalog))
                .collect::<Result<Vec<_>, _>>()?
            {
                fleet.register(&extractor).await?;
                print(format_args!("{}@{}", extractor.reference().id, extractor.reference().version))?;
            }
        }
        Extractors::List { json: true } => print_json(&fleet.registrations().await?)?,
        Extractors::List { json: false } => {
            let row = |RegisteredExtractor { extractor, model, description, added_at }| {
                [extractor.id, extractor.version, model, format!("{added_at:.0}"), description.unwrap_or_default()]
            };
            match fleet.registrations().await? {
                registered if registered.is_empty() => {
                    say("No extractor is registered; `fieldmill extractors add FILE` adds one.")
                }
                registered => {
                    print_table(["ID", "VERSION", "MODEL", "ADDED", "DESCRIPTION"], registered.into_iter().map(row))?
                }
            }
        }
        Extractors::Show { id } => print(format_args!("{:#}", fleet.extractor(&id).await?.definition().to_value()))?,
    }
    Ok(Ending::Success)
}
