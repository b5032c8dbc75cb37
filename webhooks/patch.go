package webhooks

import (
	"net/http"

	mergepatch "github.com/evanphx/json-patch/v5"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// patched admits the request with the changes from before to after, and no others: fields that our
// Go types lack, or would spell differently (2160h as 2160h0m0s), stay as the author wrote them.
func patched(request admission.Request, before, after client.Object) admission.Response {
	changes, err := client.MergeFrom(before).Data(after)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	if string(changes) == "{}" {
		return admission.Allowed("")
	}
	changed, err := mergepatch.MergePatch(request.Object.Raw, changes)
	if err != nil {
		return admission.Errored(http.StatusInternalServerError, err)
	}
	return admission.PatchResponseFromRaw(request.Object.Raw, changed)
}
