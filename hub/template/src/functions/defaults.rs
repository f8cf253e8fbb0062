//! Functions that choose among values or tell their type.

use bytes::Bytes;

use super::Table;
use crate::env::Env;
use crate::function::Rest;
use crate::value::Value;

pub(super) fn register(table: &mut Table) {
    table.pure("default", |fallback: Value, Rest(given): Rest<Value>| {
        given.into_iter().next().filter(Value::is_true).unwrap_or(fallback)
    });
    table.pure("empty", |value: Value| !value.is_true());
    table.pure("coalesce", |Rest(values): Rest<Value>| {
        values.into_iter().find(Value::is_true).unwrap_or(Value::Nil)
    });
    table.pure("all", |Rest(values): Rest<Value>| values.iter().all(Value::is_true));
    table.pure("any", |Rest(values): Rest<Value>| values.iter().any(Value::is_true));
    table.pure("ternary", |yes: Value, no: Value, test: bool| if test { yes } else { no });
    table.pure("fail", |_: Bytes| {
        Err::<Value, _>("the template stopped here; its message is withheld, as it may hold a value".into())
    });

    table.pure("typeOf", |value: Value| value.type_name());
    table.pure("typeIs", |name: Bytes, value: Value| name == value.type_name());
    table.pure("typeIsLike", |name: Bytes, value: Value| {
        name == value.type_name() || name == value.type_name().trim_start_matches('*')
    });
    table.pure("kindOf", |value: Value| value.kind());
    table.pure("kindIs", |name: Bytes, value: Value| name == value.kind());
    table.with_env("deepEqual", |env: &mut Env, a: Value, b: Value| a.deep_equals(&b, 0, env.budget));
}
