// Not a module of this crate: it is pasted into the copy of cuda_std_macros, which uses syn 1.

/// Makes a `#[kernel]` an entry point. rustc would pass a slice as one parameter, and `launch!` passes two.
fn entry_point(mut item: syn::ItemFn) -> syn::ItemFn {
    item.sig.abi = Some(parse_quote!(extern "ptx-kernel"));
    for (index, input) in std::mem::take(&mut item.sig.inputs).into_iter().enumerate() {
        let (pattern, ty) = match &input {
            FnArg::Typed(typed) => (&typed.pat, &*typed.ty),
            FnArg::Receiver(_) => continue,
        };
        let name = |part| Ident::new(&format!("{}_{}", part, index), Span::mixed_site());
        let (start, len) = (name("start"), name("len"));
        let statement = if let Some(element) = element_of(ty) {
            item.sig.inputs.push(parse_quote!(#start: *mut #element));
            item.sig.inputs.push(parse_quote!(#len: usize));
            let slice = quote::quote!(::core::ptr::slice_from_raw_parts_mut(#start, #len));
            // It may be a reference or a pointer.
            parse_quote!(let #pattern: #ty = unsafe { ::core::mem::transmute(#slice) };)
        } else {
            item.sig.inputs.push(input.clone());
            refuse_wide_pointer(ty)
        };
        item.block.stmts.insert(0, statement);
    }
    item
}

/// The element type, if `ty` is written as a reference or a pointer to a slice.
fn element_of(ty: &syn::Type) -> Option<&syn::Type> {
    let pointee = match ty {
        syn::Type::Group(group) => return element_of(&group.elem),
        syn::Type::Reference(reference) => &*reference.elem,
        syn::Type::Ptr(pointer) => &*pointer.elem,
        _ => return None,
    };
    match pointee {
        syn::Type::Slice(slice) => Some(&slice.elem),
        _ => None,
    }
}

/// Fails to compile if `ty` is a slice under another name, or a `&str`.
fn refuse_wide_pointer(ty: &syn::Type) -> Stmt {
    parse_quote! {
        #[allow(dead_code)]
        const _: () = {
            struct Probe<T>(T);
            trait NoPointer { const SIZE: usize = 0; }
            impl<T> NoPointer for Probe<T> {}
            impl<T: ?Sized> Probe<&T> { const SIZE: usize = ::core::mem::size_of::<&T>(); }
            impl<T: ?Sized> Probe<*const T> { const SIZE: usize = ::core::mem::size_of::<&T>(); }
            impl<T: ?Sized> Probe<*mut T> { const SIZE: usize = ::core::mem::size_of::<&T>(); }
            ::core::assert!(<Probe<#ty>>::SIZE <= 8, "write a kernel's slice parameter as `&[T]`");
        };
    }
}
