//! Makes the operations of an OpenAPI document functions that a language model can call.
