//! Checks that a job binds what its shader uses. A driver may do anything where it does not.

use std::collections::HashMap;

use super::module::{Instructions, OP_DECORATE, OP_FUNCTION};
use crate::BindingKind;
use crate::engine::{Layout, Stop};

const OP_TYPE_ARRAY: u32 = 28;
const OP_TYPE_RUNTIME_ARRAY: u32 = 29;
const OP_TYPE_POINTER: u32 = 32;
const OP_FUNCTION_CALL: u32 = 57;
const OP_VARIABLE: u32 = 59;
const OP_LOAD: u32 = 61;
const OP_STORE: u32 = 62;
const OP_ACCESS_CHAIN: u32 = 65;
const OP_ARRAY_LENGTH: u32 = 68;
const BUFFER_BLOCK: u32 = 3;
const BINDING: u32 = 33;
const DESCRIPTOR_SET: u32 = 34;
const UNIFORM_CONSTANT: u32 = 0;
const UNIFORM: u32 = 2;
const PUSH_CONSTANT: u32 = 9;
const STORAGE_BUFFER: u32 = 12;

pub fn check(mut instructions: Instructions, entry: u32, layout: &Layout) -> Result<(), Stop> {
    let (mut decorations, mut inner, mut variables) = (HashMap::new(), HashMap::new(), Vec::new());
    // Which function names which variable or other function.
    let (mut function, mut uses) = (0, Vec::new());
    while let Some(instruction) = instructions.next()? {
        match instruction {
            (
                OP_DECORATE,
                &[
                    id,
                    kind @ (BUFFER_BLOCK | BINDING | DESCRIPTOR_SET),
                    ref value @ ..,
                ],
            ) => {
                decorations.insert((id, kind), value.first().copied().unwrap_or(0));
            }
            (OP_TYPE_ARRAY | OP_TYPE_RUNTIME_ARRAY, &[id, element, ..])
            | (OP_TYPE_POINTER, &[id, _, element]) => {
                inner.insert(id, element);
            }
            (
                OP_VARIABLE,
                &[
                    pointer,
                    id,
                    class @ (UNIFORM_CONSTANT | UNIFORM | PUSH_CONSTANT | STORAGE_BUFFER),
                    ..,
                ],
            ) => {
                variables.push((id, class, pointer));
            }
            (OP_FUNCTION, &[_, id, ..]) => function = id,
            (OP_FUNCTION_CALL, &[_, _, callee, ..]) => uses.push((function, callee)),
            (OP_LOAD | OP_ACCESS_CHAIN..=OP_ARRAY_LENGTH, &[_, _, id, ..])
            | (OP_STORE, &[id, ..])
                if variables.iter().any(|variable| variable.0 == id) =>
            {
                uses.push((function, id));
            }
            _ => {}
        }
    }
    let mut reached = vec![entry];
    while let Some(&(_, id)) = uses
        .iter()
        .find(|(user, id)| reached.contains(user) && !reached.contains(id))
    {
        reached.push(id);
    }

    for (id, class, pointer) in variables
        .into_iter()
        .filter(|variable| reached.contains(&variable.0))
    {
        let decoration = |kind| decorations.get(&(id, kind)).copied().unwrap_or(0);
        let (set, binding) = (decoration(DESCRIPTOR_SET), decoration(BINDING));
        // A pointer, perhaps an array, then the block.
        let mut types = std::iter::successors(Some(pointer), |id| inner.get(id).copied()).take(3);
        let is_uniform =
            class == UNIFORM && !types.any(|id| decorations.contains_key(&(id, BUFFER_BLOCK)));
        let fault = match (class, layout.set(set).find(|slot| slot.binding == binding)) {
            (PUSH_CONSTANT, _) if layout.push_bytes > 0 => continue,
            (PUSH_CONSTANT, _) => {
                return Err(Stop::Malformed(
                    "the shader uses push constants, but none are given".into(),
                ));
            }
            (UNIFORM_CONSTANT, _) => return Err(Stop::unsupported("images and samplers")),
            (_, None) => "but nothing is bound there",
            (_, Some(slot)) if (slot.kind == BindingKind::Uniform) == is_uniform => continue,
            _ if is_uniform => "as a uniform buffer, but a storage buffer is bound there",
            _ => "as a storage buffer, but a uniform buffer is bound there",
        };
        return Err(Stop::Malformed(format!(
            "the shader uses set {set} binding {binding} {fault}"
        )));
    }
    Ok(())
}
