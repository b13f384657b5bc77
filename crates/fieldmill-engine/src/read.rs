//! A job's way from its bytes to a parsed document and a draft.

use std::sync::Arc;

use fieldmill_core::{Document, Extractor, Job, Reading};
use fieldmill_extract::{read_page, read_text};
use fieldmill_sources::{Content, SourceError};

use crate::Engine;

impl Engine {
    /// Gets and parses the job's document, and takes from it what needs no model.
    pub async fn read<'a>(&self, job: &'a Job, extractor: &Arc<Extractor>) -> Result<Reading<'a>, SourceError> {
        let mut options = extractor.page_options(job);
        match self.sources().get(job, &mut options).await? {
            Content::Parsed(mut parsed) => {
                if has_unfetched_url(job) && !extractor.reads_input_fields() {
                    parsed.unread.push("the page at `url`".into());
                }
                Ok(read_text(parsed, &options)?)
            }
            Content::Page(html) => {
                // A job's own selector may take long to match, however small the page is.
                let is_quick = options.selector.is_none();
                let extractor = extractor.clone();
                let options = options.into_owned();
                let read = move |page| read_page(page, &extractor, &options);
                Ok(Box::pin(self.sources().with_page(html, is_quick, read)).await?)
            }
        }
    }
}

/// Whether the job is a row that names a page, which is not fetched since the row has other keys too.
fn has_unfetched_url(job: &Job) -> bool {
    let Document::Input(row) = &job.document else { return false };
    row.text().contains("://") && row.to_value()["url"].as_str().is_some_and(|url| url.starts_with("http"))
}
