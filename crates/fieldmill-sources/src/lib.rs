//! Getting a job's document, wherever it is, and having it read.

mod browser;
mod fetch;
mod guard;
mod parser;
mod render;
mod settings;
mod store;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

pub use browser::{Browser, Tab};
use fetch::Fetcher;
pub use fetch::SharedPace;
use fieldmill_core::{Document, ErrorTag, Extractor, Failure, Job, Material, Mode, PageOptions, Reading};
pub use fieldmill_documents::check_selectors;
use fieldmill_documents::{Format, apply_query, decode_html, looks_like_html, read_page};
use parser::Parsers;
pub use parser::{PARSER_COMMAND, parse_standard_input};
pub use settings::{BrowserSettings, DocumentSettings, FetchSettings, SourceSettings, StoreSettings};
pub use store::Stores;
use tokio::sync::Semaphore;

/// A page this small is read sooner than it could be handed to another thread.
const INLINE_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SourceError {
    #[error("{}", .0.message)]
    Failed(#[from] Failure),
    /// It may work later. A web page is tried for a while, and a store or a browser for as long as it takes.
    #[error("{cause}")]
    Unreachable { cause: String, retry_after: Option<Duration>, patience: Option<Duration> },
}

impl SourceError {
    fn refused(cause: impl std::fmt::Display) -> Self {
        Failure::new(ErrorTag::FetchError, cause.to_string()).into()
    }

    fn outage(cause: impl std::fmt::Display) -> Self {
        Self::Unreachable { cause: cause.to_string(), retry_after: None, patience: None }
    }
}

/// A document's bytes, and what is known of their kind and place.
#[derive(Clone)]
struct Bytes<'a> {
    data: Cow<'a, [u8]>,
    name: String,
    content_type: Option<String>,
    url: Option<String>,
}

pub struct Sources {
    fetcher: Fetcher,
    pub browser: Browser,
    pub stores: Stores,
    parsers: Parsers,
    /// Parsing is bound by the processor, and each parse holds a whole document several times over.
    parsing_places: Arc<Semaphore>,
}

impl Sources {
    /// Connects to nothing yet. The error says which setting is wrong.
    pub fn new(settings: &SourceSettings, shared_pace: Option<Arc<dyn SharedPace>>) -> Result<Self, String> {
        Ok(Self {
            fetcher: Fetcher::new(&settings.fetch, shared_pace)?,
            browser: Browser::new(&settings.browser),
            stores: Stores::new(&settings.store)?,
            parsers: Parsers::new(&settings.documents),
            // One more than there are cores, so that slow documents never hold every place.
            parsing_places: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from) + 1)),
        })
    }

    pub async fn read<'a>(&self, job: &'a Job, extractor: &Arc<Extractor>) -> Result<Reading<'a>, SourceError> {
        let options = extractor.page_options(job);
        let needs_tab = options.ref_id.is_some() || options.backend_node_id.is_some();
        if needs_tab && !matches!(job.document, Document::TabId(_)) {
            return Err(
                Failure::new(ErrorTag::InputValidationError, "`ref_id` and `backendNodeId` need a `tabId`").into()
            );
        }
        let text = match &job.document {
            Document::Content(text) => Cow::Borrowed(text.as_str()),
            Document::Input(json) => json.plain_text(),
            _ => return Box::pin(self.read_elsewhere(job, extractor, options.into_owned())).await,
        };
        let is_page = looks_like_html(&text) || (wants_markup(&options) && text.contains('<'));
        if is_page && !text.starts_with('{') {
            return Box::pin(self.read_html(text.into_owned(), job.base_url.clone(), extractor, options.into_owned()))
                .await;
        }
        let mut material = Material::of(text);
        if let Document::Input(row) = &job.document
            && row.text().contains("://")
            && !extractor.reads_input_fields()
            && row.to_value()["url"].as_str().is_some_and(|url| url.starts_with("http"))
        {
            material.unread.push("the page at `url`".into());
        }
        read_material(material, &options)
    }

    async fn read_elsewhere(
        &self,
        job: &Job,
        extractor: &Arc<Extractor>,
        mut options: PageOptions,
    ) -> Result<Reading<'static>, SourceError> {
        let bytes = match &job.document {
            Document::File(file) => {
                Bytes { data: (&file.data).into(), name: file.name.clone(), content_type: None, url: None }
            }
            Document::Source(url) => {
                Bytes { data: self.stores.get(url).await?.into(), name: url.clone(), content_type: None, url: None }
            }
            Document::Url(url) if options.render == Some(true) => self.browser.render(&self.fetcher, url).await?,
            Document::Url(url) => self.fetcher.get(url).await?,
            Document::TabId(tab) => self.browser.snapshot(tab, &mut options).await?,
            Document::Content(_) | Document::Input(_) => unreachable!("these are read where they are"),
        };
        match Format::of(&bytes.name, bytes.content_type.as_deref(), &bytes.data) {
            format if format == Format::Html || (format == Format::Text && wants_markup(&options)) => {
                let html = decode_html(&bytes.data, bytes.content_type.as_deref()).into_owned();
                self.read_html(html, bytes.url.or(job.base_url.clone()), extractor, options).await
            }
            Format::Text if bytes.content_type.as_ref().is_some_and(|kind| kind.contains("charset")) => read_material(
                Material::of(decode_html(&bytes.data, bytes.content_type.as_deref()).into_owned()),
                &options,
            ),
            format => {
                let _place = self.parsing_places.acquire().await;
                read_material(self.parsers.parse(format, bytes).await?, &options)
            }
        }
    }

    async fn read_html(
        &self,
        html: String,
        url: Option<String>,
        extractor: &Arc<Extractor>,
        options: PageOptions,
    ) -> Result<Reading<'static>, SourceError> {
        let (is_small, extractor) = (html.len() <= INLINE_BYTES && options.selector.is_none(), extractor.clone());
        let read = move || read_page(&html, url.as_deref(), &extractor, &options);
        if is_small {
            return Ok(read()?);
        }
        // The place goes with the thread, which runs on even if this job is taken away.
        let place = self.parsing_places.clone().acquire_owned().await;
        Ok(parser::on_thread(move || (read(), place).0).await?)
    }
}

fn wants_markup(options: &PageOptions) -> bool {
    options.selector.is_some() || matches!(options.mode(), Mode::Fast | Mode::Standard)
}

fn read_material<'a>(material: Material<'a>, options: &PageOptions) -> Result<Reading<'a>, SourceError> {
    let problem = match options.mode() {
        _ if wants_markup(options) && material.text.starts_with('{') && material.text.contains("\"url\"") => {
            "a row's `url` is fetched only if the row has no other keys than a job's: name the others with --keep"
        }
        _ if wants_markup(options) => "this mode or `selector` needs an HTML page, and the document is not one",
        Mode::Semantic if !material.scans.is_empty() => "the document has scans, which only a model can read",
        _ => return Ok(apply_query(material, options)),
    };
    Err(Failure::new(ErrorTag::InputValidationError, problem).into())
}
