use shaderfarm_faults::{Context, plant};

use crate::tools::{bytes, fault, pipe, shader};

/// The contexts in which the one multiplication of this code counts as a site.
fn contexts(code: &str) -> String {
    let module = shader("", &code.replace("SITE", "w[0] *= w[1];"));
    let strikes =
        |context: &String| plant(&[fault(&format!("imul-to-iadd@{context}"))], &module).is_some();
    Context::all()
        .iter()
        .map(Context::to_string)
        .filter(strikes)
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_site_is_in_the_constructs_that_enclose_it() {
    for (code, expected) in [
        (
            "void main() { if (id > 1u) return; while (w[2] > 0u) w[2]--; SITE }",
            "anywhere",
        ),
        (
            "void main() { while (w[2] > 0u) { if (id > 1u) break; SITE } }",
            "anywhere loop",
        ),
        (
            "void main() { do { while (w[2] > 0u) SITE } while (w[3] > 0u); }",
            "anywhere loop nested-loop",
        ),
        (
            "void main() { if (id > 1u) w[2] = 0u; else SITE }",
            "anywhere branch",
        ),
        (
            "void main() { switch (id) { case 1u: break; case 2u: if (w[2] > 0u) SITE } }",
            "anywhere branch switch branch+switch",
        ),
        (
            "void f() { SITE } void main() { while (w[2] > 0u) f(); }",
            "anywhere loop call loop+call",
        ),
        (
            "void f() { while (w[3] > 0u) SITE } void main() { while (w[2] > 0u) f(); }",
            "anywhere loop nested-loop call loop+call nested-loop+call",
        ),
        (
            "void f() { SITE } void main() { while (w[2] > 0u) f(); if (id > 1u) f(); }",
            "anywhere loop branch call loop+call branch+call",
        ),
    ] {
        assert_eq!(contexts(code), expected, "{code}");
    }
}

#[test]
fn a_variant_strikes_only_its_type_or_memory() {
    let module = shader(
        "",
        "shared uint s; void main() { w[0] = atomicAdd(s, w[1] * w[2]); }",
    );
    let strikes = |name| plant(&[fault(name)], &module).is_some();
    assert!(strikes("atomic-add-split.workgroup") && !strikes("atomic-add-split.storage"));
    assert!(
        strikes("imul-to-iadd") && !strikes("imul-to-iadd.vector") && !strikes("imul-to-iadd.i64")
    );
}

#[test]
fn loop_counters_and_indices_are_spared() {
    let code = "void main() { uint at = id + 1u; for (uint i = 0u; i < (w[0] & 7u) + 2u; i++) w[at + i] ^= 5u; }";
    for options in ["", "-O"] {
        let module = shader(options, code);
        let strikes = |name| plant(&[fault(name)], &module).is_some();
        assert!(
            ![
                "iadd-to-isub",
                "ult-to-ule",
                "and-to-or",
                "local-store-dropped"
            ]
            .into_iter()
            .any(strikes)
        );
        assert!(strikes("xor-to-or@loop"));
    }
}

#[test]
fn one_fault_does_not_undo_another() {
    let module = shader("", "void main() { w[0] = w[1] + w[2]; }");
    let both = plant(&[fault("iadd-to-isub"), fault("isub-to-iadd")], &module);
    assert!(both.is_some() && both == plant(&[fault("iadd-to-isub")], &module));
}

#[test]
fn dropping_fences_leaves_the_control_barrier() {
    let module = shader(
        "",
        "void main() { memoryBarrierBuffer(); barrier(); memoryBarrier(); }",
    );
    let faulty = plant(&[fault("fence-dropped")], &module).unwrap();
    let text = String::from_utf8(pipe("spirv-dis -", &bytes(&faulty)).unwrap()).unwrap();
    assert!(
        text.contains("OpControlBarrier") && !text.contains("OpMemoryBarrier"),
        "{text}"
    );
}
