//! Compiles and runs the Rust blocks of the manual. The integration tests are in `it/`.

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/agent.md")]
mod agent {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/approvals.md")]
mod approvals {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/architecture.md")]
mod architecture {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/arguments.md")]
mod arguments {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/attachments.md")]
mod attachments {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/catalogue.md")]
mod catalogue {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/chat-ui.md")]
mod chat_ui {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/console.md")]
mod console {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/conversations.md")]
mod conversations {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/errors.md")]
mod errors {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/functions.md")]
mod functions {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/gateway.md")]
mod gateway {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/gateway-file.md")]
mod gateway_file {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/gate.md")]
mod gate {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/glossary.md")]
mod glossary {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/http.md")]
mod http {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/latency-and-load.md")]
mod latency_and_load {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/long-conversations.md")]
mod long_conversations {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/mcp.md")]
mod mcp {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/mcp-client.md")]
mod mcp_client {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/models.md")]
mod models {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/own-providers.md")]
mod own_providers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/openapi.md")]
mod openapi {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/own-layers.md")]
mod own_layers {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/performance.md")]
mod performance {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/planner.md")]
mod planner {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/plans.md")]
mod plans {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/replicas.md")]
mod replicas {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/resilience.md")]
mod resilience {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/semantic-kernel.md")]
mod semantic_kernel {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/settings.md")]
mod settings {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/slow-functions.md")]
mod slow_functions {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/stores.md")]
mod stores {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/telemetry.md")]
mod telemetry {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/temporal.md")]
mod temporal {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/testing.md")]
mod testing {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
mod tutorial {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/untrusted-text.md")]
mod untrusted_text {}

#[cfg(doctest)]
#[doc = include_str!("../../docs/writes.md")]
mod writes {}
