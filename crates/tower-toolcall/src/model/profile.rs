//! What differs between servers and models that speak the same API. No other code looks at a host or a model's name.

/// The ways in which one server and model depart from the usual rules of their API.
///
/// A [`Client`](super::Client) chooses it from its host and its model's name. Behind a proxy that hides both, set it:
///
/// ```
/// # #[cfg(feature = "openai")] {
/// use tower_toolcall::model::{Client, Profile};
///
/// let proxied = Client::chat_completions("team-default")
///     .base_url("http://127.0.0.1:4000/v1")
///     .profile(|profile| *profile = Profile::of("api.mistral.ai", "mistral-large-latest"));
/// let text_only = Client::chat_completions("smollm2").profile(|profile| profile.images = false);
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// Which platform's form the URL and the body have. Only Anthropic's API uses this.
    pub platform: Platform,
    /// Whether the server streams as server-sent events. If not, it is always asked for a whole reply.
    pub streams: bool,
    /// Whether strict mode is used when the client's `strict` setting is not given. On Anthropic's API it never is.
    pub strict: bool,
    /// Whether a typed answer's schema may be sent as structured output.
    pub json_schema: bool,
    /// Whether Chat Completions may be sent a typed answer's schema together with functions. Most servers then refuse
    /// the request, or never call a function.
    pub json_schema_beside_functions: bool,
    /// Whether Gemini's API refuses a typed answer's schema together with functions.
    pub json_mode_excludes_functions: bool,
    /// The most functions in one request. More are refused before anything is sent.
    pub max_functions: Option<usize>,
    /// Whether a [`ToolChoice`](super::ToolChoice) may force a call.
    pub forced_calls: bool,
    /// Whether calls that the model writes as markup in its text are read, and run like any other.
    ///
    /// It is for a server that does not read them itself. It is never chosen for you, since a model that quotes such
    /// markup, say from a web page, then makes that call.
    pub calls_in_text: bool,
    /// Whether a call's id must be nine letters and digits.
    pub short_call_ids: bool,
    /// Whether the model has to speak between a function's result and a user's message, on Chat Completions.
    pub turn_after_results: bool,
    /// Whether each turn with calls needs `reasoning_content`, on Chat Completions.
    pub reasoning_with_calls: bool,
    /// Whether another model's calls must be marked as having no Gemini signature, on Chat Completions.
    pub signed_calls: bool,
    /// Whether Chat Completions takes functions only with reasoning turned off.
    pub functions_without_reasoning: bool,
    /// Whether Chat Completions takes the limit on tokens as `max_completion_tokens`, and not as `max_tokens`.
    pub max_completion_tokens: bool,
    /// On Gemini's API, the fewest tokens of reasoning for a model that takes its effort in tokens, and not as a level.
    pub least_thinking_budget: Option<u32>,
    /// Whether the prompt is marked for caching, on an API that caches only when asked.
    pub prompt_cache: bool,
    /// Whether the model sees images.
    pub images: bool,
    /// Whether the model reads PDFs.
    pub pdfs: bool,
    /// Whether a model that reads PDFs also takes them on Chat Completions.
    pub pdfs_in_chat: bool,
    /// Whether a function's result may hold attachments, where the API allows. If not, they follow in the user's role.
    pub attachments_in_results: bool,
}

/// The platform that serves a vendor's API, which decides the form of its URLs and bodies.
///
/// ```
/// use tower_toolcall::model::{Platform, Profile};
///
/// let profile = Profile::of("bedrock-runtime.eu-west-1.amazonaws.com", "anthropic.claude-sonnet-5-6");
/// assert_eq!(profile.platform, Platform::Bedrock);
/// assert_eq!(Profile::of("api.anthropic.com", "claude-sonnet-5-6").platform, Platform::Direct);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Platform {
    /// The vendor, or a server that copies its URLs and bodies.
    Direct,
    /// Google's Vertex AI. The base URL ends in `/publishers/{vendor}`.
    Vertex,
    /// Amazon Bedrock's runtime endpoint. The base URL is the host alone.
    Bedrock,
}

impl Default for Profile {
    /// The profile of a server and a model that are not known.
    fn default() -> Self {
        Self {
            platform: Platform::Direct,
            streams: true,
            strict: true,
            json_schema: true,
            json_schema_beside_functions: false,
            json_mode_excludes_functions: false,
            max_functions: None,
            forced_calls: true,
            calls_in_text: false,
            short_call_ids: false,
            turn_after_results: false,
            reasoning_with_calls: false,
            signed_calls: false,
            functions_without_reasoning: false,
            max_completion_tokens: false,
            least_thinking_budget: None,
            prompt_cache: true,
            images: true,
            pdfs: true,
            pdfs_in_chat: true,
            attachments_in_results: true,
        }
    }
}

impl Profile {
    /// Returns the profile of `model` at `host`. Either is enough to recognise a vendor, and either may be empty.
    pub fn of(host: &str, model: &str) -> Self {
        let target =
            Target { host: host.trim_end_matches('.').to_ascii_lowercase(), model: model.to_ascii_lowercase() };
        let mut profile = Self::default();
        RULES.iter().filter(|(applies, _)| applies(&target)).for_each(|(_, change)| change(&mut profile));
        profile
    }
}

const MISTRALS: &[&str] =
    &["mistral", "mixtral", "ministral", "magistral", "codestral", "devstral", "pixtral", "voxtral"];

type Rule = (fn(&Target) -> bool, fn(&mut Profile));

/// A later rule overrides an earlier one, so the hosts of other vendors' models come last.
const RULES: &[Rule] = &[
    (
        |to| to.is_at("openai.com") || to.is_at("azure.com") || to.gpt().is_some() || to.is_o_series(),
        |p| (p.json_schema_beside_functions, p.max_functions) = (true, Some(128)),
    ),
    (
        |to| to.is_at("openai.com") || to.is_at("azure.com") || to.gpt() >= Some((5, 0)) || to.is_o_series(),
        |p| p.max_completion_tokens = true,
    ),
    (|to| to.gpt() >= Some((5, 4)), |p| p.functions_without_reasoning = true),
    (|to| to.names(&["claude"]), |p| (p.strict, p.max_functions) = (false, None)),
    (|to| to.names(&["fable"]) || to.version_after("opus-") >= Some((5, 5)), |p| p.forced_calls = false),
    (|to| to.is_at("googleapis.com") || to.names(&["gemini"]), |p| p.signed_calls = true),
    (
        |to| to.version_after("gemini-").is_some_and(|version| version < (3, 0)),
        |p| {
            (p.attachments_in_results, p.json_mode_excludes_functions, p.least_thinking_budget) = (false, true, Some(0))
        },
    ),
    (|to| to.names(&["gemini-2.5-pro"]), |p| p.least_thinking_budget = Some(128)),
    (
        |to| to.is_at("mistral.ai") || to.names(MISTRALS),
        |p| (p.short_call_ids, p.turn_after_results, p.max_completion_tokens) = (true, true, false),
    ),
    (
        |to| to.is_at("deepseek.com") || to.names(&["deepseek"]),
        |p| {
            (p.reasoning_with_calls, p.forced_calls, p.max_completion_tokens) = (true, false, false);
            (p.json_schema, p.images, p.pdfs) = (false, false, false);
        },
    ),
    (
        |to| to.is_at("moonshot.ai") || to.is_at("moonshot.cn") || to.names(&["kimi"]),
        |p| (p.reasoning_with_calls, p.forced_calls) = (true, false),
    ),
    (|to| to.names(&["gpt-oss"]), |p| (p.images, p.pdfs) = (false, false)),
    (|to| to.is_at("azure.com"), |p| p.pdfs_in_chat = false),
    // It asks OpenAI through Responses.
    (|to| to.is_at("openrouter.ai"), |p| p.functions_without_reasoning = false),
    // Groq refuses a field that it does not know, whoever made the model.
    (|to| to.is_at("groq.com"), |p| (p.reasoning_with_calls, p.pdfs) = (false, false)),
    (|to| to.is_at("googleapis.com") && to.host.contains("aiplatform."), |p| p.platform = Platform::Vertex),
    (|to| to.host.contains("bedrock-runtime"), |p| p.platform = Platform::Bedrock),
    // Claude's streams are binary frames there.
    (|to| to.host.contains("bedrock-runtime") && !to.names(&["openai."]), |p| p.streams = false),
];

struct Target {
    host: String,
    model: String,
}

impl Target {
    fn is_at(&self, domain: &str) -> bool {
        self.host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// A proxy or a cloud may put its own prefix before a name, as in `eu/mistral-large`.
    fn names(&self, families: &[&str]) -> bool {
        families.iter().any(|family| self.model.contains(family))
    }

    /// The version in a name such as `gpt-5.4` or `claude-opus-5-5`.
    fn version_after(&self, family: &str) -> Option<(u8, u8)> {
        let mut parts = self.model.split_once(family)?.1.split(['.', '-', '@', ':']);
        // Azure writes 3.5 as `35`, and a date may follow the version.
        let major =
            parts.next()?.trim_end_matches('o').parse().ok().map(|major| if major == 35 { 3 } else { major })?;
        Some((major, parts.next().filter(|minor| minor.len() <= 2).and_then(|minor| minor.parse().ok()).unwrap_or(0)))
    }

    fn gpt(&self) -> Option<(u8, u8)> {
        self.version_after("gpt-")
    }

    fn is_o_series(&self) -> bool {
        let name = self.model.rsplit(['/', '.', ':']).next().unwrap_or_default();
        matches!(name.as_bytes(), [b'o', b'1'..=b'9'] | [b'o', b'1'..=b'9', b'-', ..])
    }
}
