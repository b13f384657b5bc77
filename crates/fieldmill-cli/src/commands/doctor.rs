//! `fieldmill doctor`: what would go wrong, and how to fix it.

use std::time::Duration;

use fieldmill_core::{CacheRetention, Prompt};
use fieldmill_fleet::{Fleet, RedisFacts};
use fieldmill_models::{Catalog, Client, Fault, ProviderKind, Request};

use crate::error::{Ending, Error};
use crate::report::print;
use crate::settings::Settings;

const CALL_TIME: Duration = Duration::from_secs(30);
const OLDEST_REDIS: (u32, u32) = (6, 2);

enum Finding {
    Fine(String),
    /// The setup works, but carries a risk.
    Warning(String),
    Problem(String),
}

pub async fn examine(mut models: Vec<String>, settings: &Settings) -> Result<Ending, Error> {
    let catalog = settings.catalog()?;
    if models.is_empty() {
        let listed = settings.models.models.iter();
        models.extend(listed.filter_map(|entry| {
            entry.alias.clone().or_else(|| Some(format!("{}:{}", entry.provider.as_ref()?, entry.name.as_ref()?)))
        }));
        if models.is_empty() {
            models.push("default".to_owned());
        }
    }
    let mut has_problem = false;
    let mut report = |subject: &str, finding: Finding| {
        has_problem |= matches!(finding, Finding::Problem(_));
        let (mark, text) = match finding {
            Finding::Fine(text) => ("ok", text),
            Finding::Warning(text) => ("warn", text),
            Finding::Problem(text) => ("FAIL", text),
        };
        print(format_args!("{mark:5}{subject}: {text}"))
    };

    let broker = Fleet::check_broker(&settings.fleet).await;
    report(
        "RabbitMQ",
        broker.map_or_else(
            |error| Finding::Problem(error.to_string()),
            |()| Finding::Fine("it takes quorum queues, streams and messages".into()),
        ),
    )?;
    match Fleet::check_redis(&settings.fleet).await {
        Ok(facts) => judge_redis(facts).into_iter().try_for_each(|finding| report("Redis", finding))?,
        Err(error) => report("Redis", Finding::Problem(error.to_string()))?,
    }
    for name in models {
        report(&format!("model {name}"), try_model(&catalog, &name).await.unwrap_or_else(Finding::Problem))?;
    }
    Ok(Ending::failed_if(has_problem))
}

fn judge_redis(RedisFacts { version, eviction_policy, has_append_only_file }: RedisFacts) -> [Finding; 3] {
    let version = version.unwrap_or_default();
    let mut numbers = version.split('.').map(str::parse::<u32>);
    let is_old =
        matches!((numbers.next(), numbers.next()), (Some(Ok(major)), Some(Ok(minor))) if (major, minor) < OLDEST_REDIS);
    [
        if is_old {
            Finding::Problem(format!("version {version} is too old: upgrade to 6.2 or later"))
        } else {
            Finding::Fine(format!("version {version}"))
        },
        match eviction_policy.as_deref() {
            Some("noeviction") => Finding::Fine("it evicts no keys".into()),
            Some(policy) => Finding::Problem(format!(
                "the eviction policy {policy} can drop checkpoints and the ledger: set `maxmemory-policy noeviction`"
            )),
            None => Finding::Warning(
                "its eviction policy is hidden: make sure that `maxmemory-policy` is `noeviction`".into(),
            ),
        },
        match has_append_only_file {
            Some(true) => Finding::Fine("it keeps an append-only file".into()),
            _ => Finding::Warning(
                "without persistence a restart loses checkpoints and pauses budgeted batches: set `appendonly yes`"
                    .into(),
            ),
        },
    ]
}

async fn try_model(catalog: &Catalog, name: &str) -> Result<Finding, String> {
    let model = catalog.resolve(name).map_err(|error| error.to_string())?;
    let client = Client::new(model.clone()).map_err(|error| error.to_string())?;
    if model.provider.kind == ProviderKind::Local {
        return Ok(Finding::Fine("it is built in, and downloaded on first use".into()));
    }
    let prompt = Prompt::probe();
    let request = Request {
        prompt: &prompt,
        schema: None,
        max_output_tokens: Prompt::PROBE_OUTPUT_TOKENS,
        reasoning: None,
        temperature: None,
        cache: CacheRetention::None,
        cache_key: "doctor",
        tier: fieldmill_core::Tier::Standard,
    };
    loop {
        let called = tokio::time::timeout(CALL_TIME, client.call(client.encode(&request))).await;
        return match called
            .map_err(|_| format!("no answer in {CALL_TIME:?}: check the provider's `base_url`"))?
            .map_err(|error| error.fault)
        {
            Ok(_) if model.prices.is_some() => Ok(Finding::Fine(format!("{} answers", model.key()))),
            Ok(_) => Ok(Finding::Warning(format!(
                "{} answers, but has no prices: set `input_price` and `output_price`",
                model.key()
            ))),
            Err(Fault::Adapted) => continue,
            Err(Fault::Throttled { .. }) => {
                Ok(Finding::Warning(format!("{} takes the key, and is throttled just now", model.key())))
            }
            Err(Fault::Unavailable { cause, .. }) => {
                Err(format!("{cause}; check the provider's `base_url`, or try again later"))
            }
            Err(Fault::Blocked(reason) | Fault::SchemaRefused(reason)) => Err(reason),
            Err(Fault::Rejected(failure)) => Err(failure.message),
        };
    }
}
