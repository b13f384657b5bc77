//! Getting a job's document, wherever it is, and having it parsed.

mod browser;
mod bytes;
mod error;
mod fetch;
mod guard;
mod parser;
mod render;
mod settings;
mod store;

use bytes::Bytes;
pub use error::SourceError;
use std::borrow::Cow;
use std::sync::Arc;

pub use browser::{Browser, Tab};
use fetch::Fetcher;
pub use fetch::SharedPace;
use fieldmill_core::{Document, ErrorTag, Failure, Job, PageOptions, ParsedDocument};
use fieldmill_documents::html::Page;
use fieldmill_documents::{Format, decode_html, looks_like_html};
use parser::Parsers;
pub use parser::{PARSER_COMMAND, parse_standard_input};
pub use settings::{BrowserSettings, DocumentSettings, FetchSettings, SourceSettings, StoreSettings};
pub use store::Stores;
use tokio::sync::Semaphore;

/// A page this small is read sooner than it could be handed to another thread.
const INLINE_BYTES: usize = 4096;

/// A job's document, once it has been got.
pub enum Content<'a> {
    /// A web page. It is parsed by [`Sources::with_page`], on the thread that then searches it.
    Page(Html),
    Parsed(ParsedDocument<'a>),
}

pub struct Html {
    text: String,
    url: Option<String>,
}

pub struct Sources {
    fetcher: Fetcher,
    pub browser: Browser,
    pub stores: Stores,
    parsers: Parsers,
    /// This limits concurrent parses. Parsing is CPU-bound, and each parse holds a whole document several times over.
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
            // There is one more permit than there are cores, so that slow documents never hold every permit.
            parsing_places: Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from) + 1)),
        })
    }

    /// For a tab, a `ref_id` in `options` becomes the `selector` of that region.
    pub async fn get<'a>(&self, job: &'a Job, options: &mut Cow<'_, PageOptions>) -> Result<Content<'a>, SourceError> {
        let needs_tab = options.ref_id.is_some() || options.backend_node_id.is_some();
        if needs_tab && !matches!(job.document, Document::TabId(_)) {
            return Err(
                Failure::new(ErrorTag::InputValidationError, "`ref_id` and `backendNodeId` need a `tabId`").into()
            );
        }
        let text = match &job.document {
            Document::Content(text) => Cow::Borrowed(text.as_str()),
            Document::Input(json) => json.plain_text(),
            _ => return Box::pin(self.get_elsewhere(job, options.to_mut())).await,
        };
        let is_page = looks_like_html(&text) || (options.needs_page() && text.contains('<'));
        if is_page && !text.starts_with('{') {
            return Ok(Content::Page(Html { text: text.into_owned(), url: job.base_url.clone() }));
        }
        Ok(Content::Parsed(ParsedDocument::of(text)))
    }

    async fn get_elsewhere(&self, job: &Job, options: &mut PageOptions) -> Result<Content<'static>, SourceError> {
        let bytes = match &job.document {
            Document::File(file) => {
                Bytes { data: (&file.data).into(), name: file.name.clone(), content_type: None, url: None }
            }
            Document::Source(url) => {
                Bytes { data: self.stores.get(url).await?.into(), name: url.clone(), content_type: None, url: None }
            }
            Document::Url(url) if options.render == Some(true) => self.browser.render(&self.fetcher, url).await?,
            Document::Url(url) => self.fetcher.get(url).await?,
            Document::TabId(tab) => self.browser.snapshot(tab, options).await?,
            Document::Content(_) | Document::Input(_) => unreachable!("these are read where they are"),
        };
        let content_type = bytes.content_type.as_deref();
        match Format::of(&bytes.name, content_type, &bytes.data) {
            format if format == Format::Html || (format == Format::Text && options.needs_page()) => {
                let text = decode_html(&bytes.data, content_type).into_owned();
                Ok(Content::Page(Html { text, url: bytes.url.or(job.base_url.clone()) }))
            }
            Format::Text if content_type.is_some_and(|kind| kind.contains("charset")) => {
                Ok(Content::Parsed(ParsedDocument::of(decode_html(&bytes.data, content_type).into_owned())))
            }
            format => {
                let _place = self.parsing_places.acquire().await;
                Ok(Content::Parsed(self.parsers.parse(format, bytes).await?))
            }
        }
    }

    /// Parses a page and gives it to `work`. Unless both are quick, that happens on a thread for blocking work.
    pub async fn with_page<T: Send + 'static>(
        &self,
        html: Html,
        is_work_quick: bool,
        work: impl FnOnce(Page) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let is_quick = is_work_quick && html.text.len() <= INLINE_BYTES;
        let parse_and_work = move || work(Page::parse(&html.text, html.url.as_deref())?);
        if is_quick {
            return parse_and_work();
        }
        // The permit moves to the thread, which runs on even if this job is cancelled.
        let place = self.parsing_places.clone().acquire_owned().await;
        parser::on_thread(move || {
            let _place = place;
            parse_and_work()
        })
        .await
    }
}
