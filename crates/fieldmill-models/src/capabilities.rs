//! The parameters on which models of one provider differ, and learning them from refusals.

use fieldmill_core::Effort;

use crate::classify::Complaint;
use crate::{Model, ProviderKind, Request};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Capabilities {
    /// The highest temperature that the model accepts. It is negative for a model that takes none.
    highest_temperature: f64,
    /// The reasoning efforts that were refused, with one bit for each.
    refused_efforts: u8,
    highest_output_tokens: u32,
    /// Thinking is asked for in tokens, not as an effort.
    pub thinking_budget: bool,
    /// The cap is `max_completion_tokens`. OpenAI's reasoning models refuse `max_tokens`, which is all that Ollama
    /// and some of OpenRouter's upstreams know.
    pub completion_tokens: bool,
}

/// The parameters that a request was sent with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sent {
    capabilities: Capabilities,
    temperature: Option<f64>,
    reasoning: Option<Effort>,
    pub max_output_tokens: u32,
}

/// A refusal of one value changes only the requests that would repeat it.
#[derive(Clone, Copy)]
pub(crate) enum Lesson {
    CompletionTokens,
    ThinkingBudget,
    HighestTemperature(f64),
    Refused(Effort),
    HighestOutput(u32),
}

impl Capabilities {
    pub fn of(model: &Model) -> Self {
        let kind = model.provider.kind;
        Self {
            highest_temperature: if model.takes_temperature { f64::MAX } else { -1.0 },
            refused_efforts: 0,
            highest_output_tokens: u32::MAX,
            thinking_budget: model.thinking_budget,
            completion_tokens: kind == ProviderKind::Azure
                || (kind == ProviderKind::OpenAi && model.provider.is_hosted),
        }
    }

    pub fn allowed<'a>(self, request: &Request<'a>) -> Request<'a> {
        Request {
            temperature: request.temperature.filter(|temperature| *temperature <= self.highest_temperature),
            reasoning: request.reasoning.filter(|effort| self.refused_efforts & 1 << *effort as u8 == 0),
            max_output_tokens: request.max_output_tokens.min(self.highest_output_tokens),
            ..*request
        }
    }

    pub fn sent(self, request: &Request<'_>) -> Sent {
        let Request { temperature, reasoning, max_output_tokens, .. } = self.allowed(request);
        Sent { capabilities: self, temperature, reasoning, max_output_tokens }
    }

    pub fn learn(&mut self, lesson: Lesson) {
        match lesson {
            Lesson::CompletionTokens => self.completion_tokens = true,
            Lesson::ThinkingBudget => self.thinking_budget = true,
            Lesson::HighestTemperature(highest) => self.highest_temperature = self.highest_temperature.min(highest),
            Lesson::Refused(effort) => self.refused_efforts |= 1 << effort as u8,
            Lesson::HighestOutput(highest) => self.highest_output_tokens = self.highest_output_tokens.min(highest),
        }
    }
}

impl Sent {
    /// The change that `complaint` calls for. Each takes away what was refused, so a request cannot loop.
    pub fn lesson(&self, complaint: &Complaint) -> Option<Lesson> {
        let says = |words: &[&str]| complaint.is_bad_request() && complaint.mentions(words);
        // OpenRouter does not say which parameter no upstream takes, and the schema is worth more.
        let blames_temperature = says(&["temperature"]) || complaint.mentions(&["requested parameters"]);
        // A small model's whole context may be less than the usual cap.
        let half_context = complaint.context_tokens().map(|tokens| tokens / 2);
        if !self.capabilities.completion_tokens
            && says(&["max_completion_tokens"])
            && says(&["unsupported", "not supported"])
        {
            Some(Lesson::CompletionTokens)
        } else if let Some(temperature) = self.temperature.filter(|_| blames_temperature) {
            Some(Lesson::HighestTemperature(if temperature > 1.0 { 1.0 } else { -1.0 }))
        } else if !self.capabilities.thinking_budget
            && says(&["adaptive", "effort parameter", "thinking level", "thinking_level"])
        {
            Some(Lesson::ThinkingBudget)
        } else if let Some(effort) = self.reasoning.filter(|_| says(&["reasoning_effort"])) {
            Some(Lesson::Refused(effort))
        } else {
            half_context.filter(|half| (1..self.max_output_tokens).contains(half)).map(Lesson::HighestOutput)
        }
    }
}

#[cfg(test)]
mod tests {
    use fieldmill_core::{CacheRetention, Prompt, Tier};

    use super::*;
    use crate::Catalog;

    #[test]
    fn a_refusal_takes_away_only_what_was_refused() {
        let prompt = Prompt::probe();
        let model = Catalog::new(&Default::default()).unwrap().resolve("openrouter:a/b").unwrap();
        let request = |effort, temperature| Request {
            prompt: &prompt,
            schema: None,
            max_output_tokens: 4096,
            reasoning: Some(effort),
            temperature: Some(temperature),
            cache: CacheRetention::None,
            cache_key: "",
            tier: Tier::Standard,
        };
        let mut capabilities = Capabilities::of(&model);
        assert!(!capabilities.completion_tokens);
        for message in [
            "'reasoning_effort' does not support 'max'",
            "temperature: must be at most 1",
            "This model's maximum context length is 4096 tokens. However, you requested 4186 tokens",
        ] {
            let complaint = Complaint::new(400, &Default::default(), message.into());
            capabilities.learn(capabilities.sent(&request(Effort::Max, 1.5)).lesson(&complaint).unwrap());
            assert!(capabilities.sent(&request(Effort::Max, 1.5)).lesson(&complaint).is_none(), "{message}");
        }
        let Sent { reasoning, temperature, max_output_tokens, .. } = capabilities.sent(&request(Effort::High, 0.5));
        assert_eq!((reasoning, temperature, max_output_tokens), (Some(Effort::High), Some(0.5), 2048));
    }
}
