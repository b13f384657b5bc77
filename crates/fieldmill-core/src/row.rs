//! Reading a job from a JSONL row or a message, or saying why it is not one.

use std::fmt;

use serde::de::{DeserializeOwned, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{
    BatchName, Digest, Document, ErrorTag, ExactJson, Failure, Job, MAX_DOCUMENT_BYTES, MAX_JOB_BYTES, PageOptions,
    Subject, closest, excerpt,
};

const DOCUMENT_KEYS: [&str; 6] = ["content", "input", "file", "source", "tabId", "url"];
const OTHER_KEYS: [&str; 6] = ["id", "batch", "version", "extractor", "metadata", "events"];
pub const MAX_ID_BYTES: usize = 1024;

fn job_keys() -> impl Iterator<Item = &'static str> {
    DOCUMENT_KEYS.into_iter().chain(OTHER_KEYS).chain(PageOptions::KEYS.iter().copied())
}

/// The extractor that a job asks for.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged)]
pub enum ExtractorChoice {
    Registered(String),
    Inline(Value),
}

/// A job as a producer wrote it.
#[derive(Clone, Debug, PartialEq)]
pub struct Submission {
    pub job: Job,
    pub extractor: Option<ExtractorChoice>,
}

/// A document that could not become a job. It is accounted for by an error result of revision 0.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub subject: Subject,
    pub failure: Failure,
    /// The digest of what was refused.
    pub digest: Digest,
}

impl Refusal {
    /// `place` stands in for the id and starts the message.
    pub fn unreadable(place: &str, bytes: &[u8], cause: impl fmt::Display) -> Box<Self> {
        Box::new(Self {
            subject: Subject { id: place.to_owned(), ..Subject::default() },
            failure: Failure::new(ErrorTag::InputValidationError, format!("{place}: {cause}")),
            digest: Digest::of(&[b"refused", bytes]),
        })
    }

    pub fn too_large(place: &str, bytes: &[u8]) -> Box<Self> {
        Self::unreadable(
            place,
            bytes,
            format_args!("larger than the limit of {MAX_DOCUMENT_BYTES} bytes for one document: split it"),
        )
    }

    pub fn too_large_to_send(place: &str, bytes: &[u8]) -> Box<Self> {
        Self::unreadable(place, bytes, too_large())
    }

    pub fn of(job: &Job, failure: Failure) -> Box<Self> {
        Box::new(Self { subject: job.subject.clone(), failure, digest: job.digest() })
    }

    /// Refuses a job whose id already belongs to other content.
    pub fn conflict(job: &Job, place: &str) -> Box<Self> {
        let message = format!(
            "{place}: the id {:?} already belongs to other content, whose result stands; \
             give this document its own id or a version (`version` in a job, --version or --version-column)",
            job.subject.id
        );
        Self::of(job, Failure::new(ErrorTag::IdConflictError, message))
    }

    /// A refusal's key never equals a job's key, so a corrected row can still use the same id.
    pub fn key(&self) -> Digest {
        refusal_key(self.subject.key(), self.digest)
    }
}

pub(crate) fn refusal_key(job_key: Digest, digest: Digest) -> Digest {
    Digest::of(&[job_key.as_bytes(), digest.as_bytes()])
}

impl Submission {
    /// A message must be a job: any other key is a mistake.
    pub fn from_message(bytes: &[u8]) -> Result<Self, Box<Refusal>> {
        read(bytes, None, |fields| match fields.foreign_key() {
            None => fields.as_job(),
            Some(key) => Err(format!(
                "{:?} is not a job key; {}",
                excerpt(key, 80),
                closest(key, &job_keys().collect::<Vec<_>>())
            )),
        })
    }

    /// A row with keys of its own, such as an exported ticket, is the job's `input`.
    pub fn from_row(row: &str, place: &str) -> Result<Self, Box<Refusal>> {
        if row.starts_with('"')
            && let Ok(text) = serde_json::from_str::<String>(row)
        {
            return Ok(Self { job: text.into(), extractor: None });
        }
        read(row.as_bytes(), Some(place), |fields| {
            if fields.foreign_key().is_none() && !fields.only_borrows_job_keys() {
                return fields.as_job();
            }
            let input = ExactJson::parse(row).map_err(|error| error.to_string())?;
            Ok(Self { job: Job::new(fields.label("id")?, Document::Input(input), None), extractor: None })
        })
    }
}

fn read(
    bytes: &[u8],
    place: Option<&str>,
    interpret: impl FnOnce(&Members<'_>) -> Result<Submission, String>,
) -> Result<Submission, Box<Refusal>> {
    let refuse = |cause: &str| {
        let mut refusal = Refusal::unreadable(place.unwrap_or("message"), bytes, cause);
        if place.is_none() {
            refusal.subject.id = refusal.digest.to_string();
        }
        refusal
    };
    if place.is_none() && bytes.len() > MAX_JOB_BYTES {
        return Err(refuse(&too_large()));
    }
    let fields: Members<'_> =
        serde_json::from_slice(bytes).map_err(|error| refuse(&format!("not a JSON object: {}", describe(&error))))?;
    fields.check_unique().and_then(|()| interpret(&fields)).map_err(|cause| {
        // Whatever can still be read helps the producer find the document.
        let mut refusal = refuse(&cause);
        if let Ok(Some(id)) = fields.label("id") {
            refusal.subject.id = id;
        }
        refusal.subject.batch = fields.parsed::<BatchName>("batch").ok().flatten().unwrap_or_default();
        refusal.subject.metadata = fields.parsed("metadata").ok().flatten();
        refusal
    })
}

fn too_large() -> String {
    format!(
        "larger than the limit of {MAX_JOB_BYTES} bytes for one message: set `store.payloads`, or name the document as a `source`"
    )
}

/// Describes the error without serde's "line 1", which would be mistaken for the file's line.
fn describe(error: &serde_json::Error) -> String {
    excerpt(&error.to_string().replace(" at line 1 column", " at column"), 300).into_owned()
}

/// An object's members in their order, not yet parsed.
pub struct Members<'a>(pub Vec<(String, &'a RawValue)>);

impl Members<'_> {
    /// `null` counts as absent.
    fn get(&self, key: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == key).map(|(_, raw)| raw.get()).filter(|text| *text != "null")
    }

    fn foreign_key(&self) -> Option<&str> {
        self.0.iter().map(|(key, _)| key.as_str()).find(|key| !job_keys().any(|known| known == *key))
    }

    /// Whether the row only happens to use job keys. In a ticket, `source` may be "mail", `file` a name, and `query`
    /// what the customer asked.
    fn only_borrows_job_keys(&self) -> bool {
        let has = |key: &&str| self.get(key).is_some();
        (has(&"content") && has(&"source"))
            || self.get("file").is_some_and(|file| !file.starts_with('{'))
            || (!DOCUMENT_KEYS.iter().any(has) && PageOptions::KEYS.iter().any(has))
    }

    fn check_unique(&self) -> Result<(), String> {
        let mut keys: Vec<&str> = self.0.iter().map(|(key, _)| key.as_str()).collect();
        keys.sort_unstable();
        match keys.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(format!("the key {:?} appears twice", excerpt(pair[0], 80))),
            None => Ok(()),
        }
    }

    fn parsed<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, String> {
        let parse = |text| serde_json::from_str(text).map_err(|error| format!("`{key}`: {}", describe(&error)));
        self.get(key).map(parse).transpose()
    }

    /// Reads an id or version, which is a string or an integer with its digits as written.
    fn label(&self, key: &str) -> Result<Option<String>, String> {
        let Some(text) = self.get(key) else { return Ok(None) };
        let digits = text.strip_suffix(".0").unwrap_or(text);
        let is_integer = digits.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
        let label = if is_integer { Some(digits.to_owned()) } else { serde_json::from_str(text).ok() };
        match label {
            Some(label) if (1..=MAX_ID_BYTES).contains(&label.len()) => Ok(Some(label)),
            _ => Err(format!("`{key}` must be an integer or a string of 1 to {MAX_ID_BYTES} bytes")),
        }
    }

    fn as_job(&self) -> Result<Submission, String> {
        let mut job = Job::new(self.label("id")?, self.document()?, self.parsed("metadata")?);
        job.subject.batch = self.parsed("batch")?.unwrap_or_default();
        job.subject.version = self.label("version")?;
        job.events = self.parsed("events")?;
        job.base_url = self.parsed("url")?.filter(|_| !matches!(job.document, Document::Url(_)));
        job.page = self.page_options()?;
        if self.get("id").is_none() && (job.page.is_some() || job.base_url.is_some()) {
            job.subject.id = Digest::of(&[job.subject.id.as_bytes(), job.digest().as_bytes()]).to_string();
        }
        Ok(Submission { job, extractor: self.parsed("extractor")? })
    }

    fn page_options(&self) -> Result<Option<Box<PageOptions>>, String> {
        let mut given = serde_json::Map::new();
        for (key, _) in self.0.iter().filter(|(key, _)| PageOptions::KEYS.contains(&key.as_str())) {
            given.extend(self.parsed(key)?.map(|value| (key.clone(), value)));
        }
        let options = (!given.is_empty()).then(|| PageOptions::take_from(&mut given)).transpose();
        Ok(options.map_err(|error| error.to_string())?.map(Box::new))
    }

    fn document(&self) -> Result<Document, String> {
        // Beside another document, `url` is only its address.
        let mut given = DOCUMENT_KEYS.into_iter().filter(|key| self.get(key).is_some());
        let document = match (given.next(), given.find(|key| *key != "url")) {
            (Some(one), Some(other)) => return Err(format!("has both `{one}` and `{other}`: keep one")),
            (Some(key @ "content"), _) => self.parsed(key)?.map(Document::Content),
            (Some(key @ "input"), _) => self.parsed(key)?.map(Document::Input),
            (Some(key @ "file"), _) => self.parsed(key)?.map(Document::File),
            (Some(key @ "source"), _) => self.parsed(key)?.map(Document::Source),
            (Some(key @ "tabId"), _) => self.parsed(key)?.map(Document::TabId),
            _ => self.parsed("url")?.map(Document::Url),
        };
        document.ok_or("has no document: give `content`, `input`, `file`, `url`, `source` or `tabId`".into())
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;

        impl<'de> Visitor<'de> for InOrder {
            type Value = Members<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("one object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut members = Vec::new();
                while let Some(member) = map.next_entry()? {
                    members.push(member);
                }
                Ok(Members(members))
            }
        }

        deserializer.deserialize_map(InOrder)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(text: &str) -> Job {
        Submission::from_row(text, "in.jsonl:3").unwrap().job
    }

    #[test]
    fn a_job_survives_its_own_serialisation() {
        let job = row(r#"{"id":7,"batch":"b","version":2,"input":{"n":123456789012345678901},"metadata":[1]}"#);
        assert_eq!((job.subject.id.as_str(), job.subject.version.as_deref()), ("7", Some("2")));
        assert_eq!(Submission::from_message(&serde_json::to_vec(&job).unwrap()).unwrap().job, job);
        assert!(serde_json::to_string(&job).unwrap().contains("123456789012345678901"));
        for text in [
            r#"{"content":"<p>a</p>","url":"http://a.example/","mode":"fast","output_mode":"auto","maxChars":9}"#,
            r#"{"file":{"name":"a.pdf","data":"AAEC"}}"#,
            r#"{"tabId":"T","backendNodeId":4}"#,
            r#"{"url":"http://a.example/"}"#,
        ] {
            assert_eq!(Submission::from_message(&serde_json::to_vec(&row(text)).unwrap()).unwrap().job, row(text));
        }
    }

    #[test]
    fn a_row_with_keys_of_its_own_is_the_input() {
        for text in [
            r#"{"id":"t","url":"/t/1","subject":"Hi"}"#,
            r#"{"id":"t","content":"Hi","source":"mail"}"#,
            r#"{"id":"t","query":"Hi?"}"#,
        ] {
            let job = row(text);
            assert_eq!(
                (job.subject.id.as_str(), job.document),
                ("t", Document::Input(ExactJson::parse(text).unwrap()))
            );
        }
    }

    #[test]
    fn rows_without_ids_differ_by_content_and_metadata() {
        let id = |text| row(text).subject.id;
        assert_eq!(id(r#"{"content":"a"}"#), id(r#""a""#));
        assert_ne!(id(r#"{"content":"a","metadata":1}"#), id(r#"{"content":"a","metadata":2}"#));
    }

    #[test]
    fn a_bad_row_names_its_line_and_its_cause() {
        let deep = format!(r#"{{"id":"x","input":{}{}}}"#, "[".repeat(5000), "]".repeat(5000));
        for (text, id, cause) in [
            ("{\"id\": \"x\", ", "in.jsonl:3", "not a JSON object"),
            ("[1, 2]", "in.jsonl:3", "not a JSON object"),
            (r#"{"id":"x"}"#, "x", "no document"),
            (r#"{"id":"x","content":5}"#, "x", "`content`"),
            (r#"{"id":1.5,"content":"a"}"#, "in.jsonl:3", "`id` must be"),
            (r#"{"id":"x","content":"a","content":"b"}"#, "x", "twice"),
            (r#"{"id":"x","content":"a","batch":"a.b"}"#, "x", "batch name"),
            (&deep, "x", "recursion limit"),
        ] {
            let refusal = Submission::from_row(text, "in.jsonl:3").unwrap_err();
            assert_eq!(refusal.subject.id, id);
            let message = refusal.failure.message;
            assert!(message.starts_with("in.jsonl:3: ") && message.contains(cause), "{message}");
        }
    }

    #[test]
    fn a_message_with_a_misspelt_key_is_refused_in_its_own_batch() {
        let refusal = Submission::from_message(br#"{"id":"x","batch":"june","contnet":"a"}"#).unwrap_err();
        assert_eq!(refusal.subject.batch.as_str(), "june");
        assert!(refusal.failure.message.contains("did you mean `content`"));
    }
}
