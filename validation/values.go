package validation

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/cmp-issuer/cmp-issuer/apis/v1alpha1"
	"github.com/cmp-issuer/cmp-issuer/pkicmp"
)

// maxDurationLength is also in the CRD's schema.
const maxDurationLength = 32

var wholeDays = regexp.MustCompile(`^([1-9][0-9]{0,3}) ?(d|days?)$`)

// shown bounds a user's text for a message.
func shown(text string) string { return pkicmp.Plain(text, 100) }

func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, shown(string(value)), allowed)}
}

func hmac(path *field.Path, value v1alpha1.HMAC) field.ErrorList {
	return oneOf(path, value, v1alpha1.HMACSHA1, v1alpha1.HMACSHA256, v1alpha1.HMACSHA384, v1alpha1.HMACSHA512)
}

func between(path *field.Path, value *int32, least, most int32) field.ErrorList {
	if value == nil || least <= *value && *value <= most {
		return nil
	}
	return field.ErrorList{field.Invalid(path, *value, fmt.Sprintf("use a number from %d to %d, or remove this field", least, most))}
}

func duration(path *field.Path, text v1alpha1.Duration) field.ErrorList {
	if len(text) > maxDurationLength {
		return field.ErrorList{field.TooLong(path, "", maxDurationLength)}
	}
	value, err := text.Parse()
	var fix string
	switch match := wholeDays.FindStringSubmatch(string(text)); {
	case match != nil:
		days, _ := strconv.Atoi(match[1])
		fix = fmt.Sprintf("the largest unit is the hour: write %dh", 24*days)
	case err != nil:
		fix = "is not a duration: write a number and its unit (ms, s, m or h), like 30s, 5m or 1h30m"
	case value <= 0:
		fix = "use a duration above zero, or remove this field"
	default:
		return nil
	}
	return field.ErrorList{field.Invalid(path, shown(string(text)), fix)}
}

func secretName(path *field.Path, name, content string) field.ErrorList {
	return objectName(path, "Secret", name, content)
}

func secretKey(path *field.Path, key string) field.ErrorList { return entryKey(path, "Secret", key) }

// objectName checks the name in the reference at path. Like entryKey it quotes no bad value, which
// may be what the Secret should hold, pasted in the wrong place.
func objectName(path *field.Path, kind, name, content string) field.ErrorList {
	switch path := path.Child("name"); {
	case name == "":
		return field.ErrorList{field.Required(path, "name the "+kind+" that holds "+content)}
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return field.ErrorList{field.Invalid(path, field.OmitValueType{},
			"is not a "+kind+"'s name: use lower-case letters, digits, '-' and '.', with no namespace in front")}
	}
	return nil
}

func entryKey(path *field.Path, kind, key string) field.ErrorList {
	if key == "" || len(validation.IsConfigMapKey(key)) == 0 {
		return nil
	}
	return field.ErrorList{field.Invalid(path, field.OmitValueType{},
		"is not a key of a "+kind+": name the entry, not its content, in letters, digits, '-', '_' and '.'")}
}

func secretKeyRef(path *field.Path, ref *v1alpha1.SecretKeyRef, content string) field.ErrorList {
	if ref == nil {
		return nil
	}
	return slices.Concat(secretName(path, ref.Name, content), secretKey(path.Child("key"), ref.Key))
}

// anchors checks the caSecretRef and caConfigMapRef below path, of which at most one may be set.
func anchors(path *field.Path, secret *v1alpha1.SecretKeyRef, configMap *v1alpha1.ConfigMapKeyRef, content string) field.ErrorList {
	switch configMapPath := path.Child("caConfigMapRef"); {
	case configMap == nil:
		return secretKeyRef(path.Child("caSecretRef"), secret, content)
	case secret != nil:
		return field.ErrorList{field.Forbidden(configMapPath, "caSecretRef is set too: put all the anchors in one place, and remove the other field")}
	default:
		return slices.Concat(
			objectName(configMapPath, "ConfigMap", configMap.Name, content),
			entryKey(configMapPath.Child("key"), "ConfigMap", configMap.Key))
	}
}
